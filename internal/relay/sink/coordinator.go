package sink

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/tejime/tejime/internal/relay/cloudevent"
)

// A coordinator starts the transaction that each event holds. The transaction's
// id makes a repeat join the first run.
type coordinator struct {
	poster
	base *url.URL
}

func newCoordinator(u *url.URL, options Options) (Sink, error) {
	if u.User != nil {
		return nil, errors.New("a tejime sink takes no user or password; give it a token instead")
	}
	base := &url.URL{Scheme: "http", Host: u.Host, Path: u.Path}
	if u.Scheme == "tejime+https" {
		base.Scheme = "https"
	}
	if err := onlyParameters(u); err != nil {
		return nil, err
	}
	return &coordinator{poster: newPoster(options), base: base}, nil
}

// CoordinatorRoute is where a topic's payload is posted, or "" if the topic is
// not for the coordinator.
func CoordinatorRoute(topic string) string {
	switch topic {
	case cloudevent.TopicSaga:
		return "/v1/sagas"
	case cloudevent.TopicTCC:
		return "/v1/tcc"
	case cloudevent.Topic2PC:
		return "/v1/2pc"
	}
	return ""
}

func (c *coordinator) Send(ctx context.Context, event *cloudevent.Event) error {
	route := CoordinatorRoute(event.Topic)
	if route == "" {
		return Refusal(fmt.Errorf("the coordinator takes the topics %s, %s and %s, not %q",
			cloudevent.TopicSaga, cloudevent.TopicTCC, cloudevent.Topic2PC, event.Topic))
	}
	header := make(http.Header, 4)
	for name, value := range event.Headers() {
		header.Set(name, value)
	}
	return c.post(ctx, c.base.JoinPath(route).String(), header, event.Payload)
}
