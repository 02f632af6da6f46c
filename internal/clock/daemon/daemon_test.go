package daemon

import (
	"slices"
	"strings"
	"testing"
)

func TestServerAddresses(t *testing.T) {
	got, err := Config{Servers: []string{"a:1", " https://user:pw@b:2/path", "[::1]:3"}}.addresses()
	if want := []string{"a:1", "b:2", "[::1]:3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, bad := range []string{"", "a", ":1", "a:0", "a:65536", "a:x", "http://user:hunter2@a"} {
		if err := (Config{Dir: "d", Servers: []string{bad}}).Check(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", bad, err)
		}
	}
}
