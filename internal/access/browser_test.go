package access

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestForeignHostsAreRefused(t *testing.T) {
	loopback, exposed := Hosts{}, Hosts{Names: []string{"tejime.example", "*.ops.example"}, AnyAddress: true}
	for host, want := range map[string][2]bool{
		"127.0.0.1:7480": {true, true}, "[::1]:7480": {true, true}, "LocalHost:9": {true, true}, "localhost.": {true, true}, "": {true, true},
		"192.0.2.1:7480": {false, true}, "[2001:db8::1]": {false, true}, "tejime.example:443": {false, true}, "a.ops.example": {false, true},
		"other.example": {}, "localhost.example": {}, "127.0.0.1.example:7480": {}, "devops.example": {}, ".ops.example": {},
	} {
		if got := [2]bool{loopback.Check(host) == nil, exposed.Check(host) == nil}; got != want {
			t.Errorf("%q is accepted on and off loopback: %v, want %v", host, got, want)
		}
	}
}

func TestCrossSiteRequestsAreRefused(t *testing.T) {
	for _, c := range []struct {
		method, site, mode, destination, origin string
		linkable, accepted                      bool
	}{
		{"POST", "", "", "", "", false, true},
		{"POST", "same-origin", "navigate", "document", "http://localhost:7480", true, true},
		{"GET", "none", "navigate", "document", "", false, true},
		{"POST", "", "", "", "http://localhost:7480", false, true},
		{"GET", "cross-site", "navigate", "document", "", true, true},
		{"GET", "cross-site", "navigate", "document", "", false, false},
		{"GET", "cross-site", "navigate", "iframe", "", true, false},
		{"GET", "cross-site", "no-cors", "image", "", true, false},
		{"POST", "cross-site", "navigate", "document", "http://other.example", true, false},
		{"POST", "same-site", "cors", "empty", "http://localhost:3000", false, false},
		{"POST", "", "", "", "http://localhost:3000", true, false},
		{"POST", "", "", "", "null", true, false},
	} {
		r := httptest.NewRequest(c.method, "http://localhost:7480/", nil)
		r.Header = http.Header{"Sec-Fetch-Site": {c.site}, "Sec-Fetch-Mode": {c.mode}, "Sec-Fetch-Dest": {c.destination}, "Origin": {c.origin}}
		if err := CheckSite(r, c.linkable); (err == nil) != c.accepted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestChecksOnEveryRequestDoNotAllocate(t *testing.T) {
	secret := NewSecret()
	token, err := NewToken("shop", Client, secret)
	if err != nil {
		t.Fatal(err)
	}
	tokens, authorization := Tokens{token}, "Bearer "+secret
	reach, r := &Reach{Allowed: []Destination{{name: "stock"}, {name: "localhost"}}}, httptest.NewRequest(http.MethodPost, "/", nil)
	allocations := testing.AllocsPerRun(10, func() {
		if (Hosts{}).Check("127.0.0.1:7480") != nil || CheckSite(r, false) != nil || tokens.Identify(authorization) == nil ||
			reach.CheckOrigin("http://stock:8080") != nil || new(Reach).CheckOrigin("http://127.0.0.1:9000") != nil {
			t.Error("a good request was refused")
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
