package shop

import (
	"time"

	"github.com/tejime/tejime"
)

// Services holds the base URL of each service, as the coordinator reaches it.
type Services struct{ Orders, Stock, Payment, Shipping string }

// delivery is an order to be shipped. It is a saga, because a carrier cannot be
// asked to hold a parcel tentatively: once it has the parcel there is no way
// back, so that step is the pivot, and all that can refuse comes before it.
func (s Services) delivery(order Order) tejime.Saga {
	undoable := func(name, url string) tejime.Step {
		// One URL serves both, since the call's Tejime-Op tells them apart.
		return tejime.Step{Name: name, Action: tejime.Post(url), Compensate: tejime.Post(url), Payload: order, Barrier: true}
	}
	return tejime.Saga{
		ID:     order.ID,
		Labels: labels(order),
		Steps: []tejime.Step{
			undoable("order", s.Orders+"/accept"),
			undoable("stock", s.Stock+"/reserve"),
			undoable("payment", s.Payment+"/charge"),
			{Name: "shipping", Action: tejime.Post(s.Shipping + "/ship"), Payload: order, Pivot: true},
			{Name: "warehouse", Action: tejime.Post(s.Stock + "/consume"), Payload: order},
			{Name: "receipt", Action: tejime.Post(s.Orders + "/complete"), Payload: order},
		},
	}
}

// counterSale is an order to be handed over at once. Every party can hold what
// it needs first, so it is a TCC, and no money moves unless the sale does.
func (s Services) counterSale(order Order) tejime.TCC {
	branch := func(name, url string) tejime.Branch {
		return tejime.Branch{Name: name, Try: tejime.Post(url), Confirm: tejime.Post(url), Cancel: tejime.Post(url), Payload: order}
	}
	return tejime.TCC{
		ID:      order.ID,
		Labels:  labels(order),
		Timeout: 2 * time.Minute,
		Branches: []tejime.Branch{
			branch("order", s.Orders+"/sale"),
			branch("stock", s.Stock+"/sale"),
			branch("payment", s.Payment+"/sale"),
		},
	}
}

func labels(order Order) map[string]string {
	return map[string]string{"customer": order.Customer, "sku": order.SKU}
}
