package tejimetest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/tejime/tejime"
	"github.com/tejime/tejime/tejimetest"
)

// In a test, tejimetest.New(t) does the starting and the closing.
func Example() {
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { fmt.Println("called", r.URL.Path) }))
	defer service.Close()
	coordinator, err := tejimetest.Start()
	if err != nil {
		fmt.Println(err)
		return
	}
	defer coordinator.Close()

	transaction, err := coordinator.Client.Run(context.Background(), tejime.Saga{ID: "order-1", Steps: []tejime.Step{
		{Name: "charge", Action: tejime.Post(service.URL + "/charge"), Compensate: tejime.Post(service.URL + "/refund")},
	}})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(transaction.Status)
	// Output:
	// called /charge
	// committed
}
