package cloudevent

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAnyTextSurvivesTheHeaders(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := func(label string, least int) string {
			return string(rapid.SliceOfN(rapid.Byte(), least, 20).Draw(t, label))
		}
		sent := Event{
			ID: text("id", 1), Source: text("source", 0), Topic: text("topic", 1), OrderingKey: text("key", 0),
			Time: time.UnixMilli(rapid.Int64Range(0, 1<<42).Draw(t, "time")).UTC(), ContentType: "text/plain", Payload: []byte("x"),
		}
		header := http.Header{}
		sent.WriteText(func(name, value string) {
			if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Fatalf("%s is %q", name, value)
			}
			header.Set(name, value)
		})
		if got, err := ReadText(header.Get, sent.Payload); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("got %+v, %v; want %+v", got, err, sent)
		}
	})
}
