package tejime_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/tejimetest"
)

// setUp starts a coordinator, and a shop that declines /pay/declined and agrees
// to all else.
func setUp() (address, shop string, tearDown func()) {
	coordinator, err := tejimetest.Start()
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(shopHandler))
	return coordinator.URL, server.URL, func() { coordinator.Close(); server.Close() }
}

func shopHandler(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/pay/declined" {
		http.Error(w, "card declined", http.StatusPaymentRequired)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"id": "ch_81"}`)
}

func connect(address string) *tejime.Client {
	client, err := tejime.NewClient(address)
	if err != nil {
		log.Fatal(err)
	}
	return client
}

func Example() {
	address, shop, tearDown := setUp()
	defer tearDown()
	ctx := context.Background()

	client, err := tejime.NewClient(address) // such as tejime.DefaultAddress
	if err != nil {
		panic(err)
	}
	defer client.Close()

	order, err := client.Run(ctx, tejime.Saga{
		ID: "order-1042",
		Steps: []tejime.Step{{
			Name:       "stock",
			Action:     tejime.Post(shop + "/reserve"),
			Compensate: tejime.Post(shop + "/release"),
			Payload:    map[string]any{"sku": "sencha", "count": 2},
		}, {
			Name:    "charge",
			Action:  tejime.Post(shop + "/pay"),
			Payload: map[string]any{"yen": 2400},
			Compensate: tejime.Operation{
				URL:    shop + "/charges/{charge}/refund",
				Inputs: map[string]string{"charge": "charge#/id"},
			},
		}, {
			Name:   "ship",
			Action: tejime.Post(shop + "/ship"),
			Pivot:  true,
		}},
	})
	if err != nil {
		panic(err)
	}

	var charge struct{ ID string }
	err = order.DecodeResult("charge", &charge)
	fmt.Println(order.Status, charge.ID, err)
	// Output: committed ch_81 <nil>
}

func ExampleClient_Run_outcomes() {
	address, shop, tearDown := setUp()
	defer tearDown()
	client := connect(address)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	saga := tejime.Saga{ID: "order-1043", Steps: []tejime.Step{{Name: "charge", Action: tejime.Post(shop + "/pay/declined")}}}

	switch order, err := client.Run(ctx, saga); {
	case err == nil:
		fmt.Println("thank you for your order")
	case errors.Is(err, tejime.ErrAborted):
		fmt.Println("sorry:", order.Reason.Branch, order.Reason.Code)
	case errors.Is(err, tejime.ErrNotApplied):
		fmt.Println("thank you; your order will show shortly")
	case errors.Is(err, tejime.ErrOutcomeUnknown):
		fmt.Println("we are working on it") // later: client.Run(ctx, saga) again
	default:
		fmt.Println("nothing was started:", err)
	}
	// Output: sorry: charge refused
}

func ExampleClient_Start() {
	address, shop, tearDown := setUp()
	defer tearDown()
	client, ctx := connect(address), context.Background()
	hold := func(name string) tejime.Branch {
		url := shop + "/" + name
		return tejime.Branch{Name: name, Try: tejime.Post(url + "/hold"), Confirm: tejime.Post(url + "/take"), Cancel: tejime.Post(url + "/release")}
	}

	if _, err := client.Start(ctx, tejime.TCC{ID: "trip-7", Branches: []tejime.Branch{hold("seat"), hold("room")}}); err != nil {
		panic(err)
	}
	// Any process can wait for it, by its id.
	trip, err := client.Wait(ctx, "trip-7")
	fmt.Println(trip.Status, err)
	// Output: committed <nil>
}

func ExampleClient_Transact() {
	address, shop, tearDown := setUp()
	defer tearDown()
	client, ctx := connect(address), context.Background()

	trip, err := client.Transact(ctx, tejime.TCC{ID: "trip-8"}, func(ctx context.Context, tx *tejime.Tx) error {
		for _, leg := range []string{"outward", "return"} {
			_, err := tx.Add(ctx, tejime.Branch{
				Name:    leg,
				Try:     tejime.Post(shop + "/seats/hold"),
				Confirm: tejime.Post(shop + "/seats/take"),
				Cancel:  tejime.Post(shop + "/seats/release"),
				Payload: map[string]string{"leg": leg},
			})
			if err != nil {
				return err // aborts, and cancels every branch
			}
		}
		return nil // commits
	})
	fmt.Println(trip.Status, len(trip.Branches), err)
	// Output: committed 2 <nil>
}

func ExampleTx_MarkPrepared() {
	address, shop, tearDown := setUp()
	defer tearDown()
	client, ctx := connect(address), context.Background()

	holdSeat := func(ctx context.Context, tx *tejime.Tx) error {
		branch, err := tx.Add(ctx, tejime.Branch{
			Name:    "seat",
			Confirm: tejime.Post(shop + "/seats/take"),
			Cancel:  tejime.Post(shop + "/seats/release"),
		})
		if err != nil {
			return err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, shop+"/seats/hold", nil)
		if err != nil {
			return err
		}
		branch.SetHeaders(request.Header)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("holding the seat: %s", response.Status)
		}
		tx.MarkPrepared(branch.Name)
		return nil
	}
	trip, err := client.Transact(ctx, tejime.TCC{ID: "trip-9"}, holdSeat)
	fmt.Println(trip.Status, err)
	// Output: committed <nil>
}

func ExampleClient_List() {
	address, shop, tearDown := setUp()
	defer tearDown()
	client, ctx := connect(address), context.Background()
	for id, path := range map[string]string{"order-1": "/pay", "order-2": "/pay/declined"} {
		_, _ = client.Run(ctx, tejime.Saga{ID: id, Labels: map[string]string{"shop": "jp"}, Steps: []tejime.Step{{Name: "charge", Action: tejime.Post(shop + path)}}})
	}

	filter := tejime.Filter{Status: tejime.Aborted, Labels: map[string]string{"shop": "jp"}}
	for order, err := range client.List(ctx, filter) {
		if err != nil {
			panic(err)
		}
		fmt.Println(order.ID, "was refused by", order.Reason.Branch)
	}
	// Output: order-2 was refused by charge
}

func TestDeclinedCardAbortsTheOrder(t *testing.T) {
	coordinator := tejimetest.New(t)
	shop := httptest.NewServer(http.HandlerFunc(shopHandler))
	defer shop.Close()

	_, err := coordinator.Client.Run(t.Context(), tejime.Saga{
		ID:    "order-1",
		Steps: []tejime.Step{{Name: "charge", Action: tejime.Post(shop.URL + "/pay/declined")}},
	})
	if !errors.Is(err, tejime.ErrAborted) || !strings.Contains(err.Error(), "card declined") {
		t.Fatalf("got %v, want an abort", err)
	}
}
