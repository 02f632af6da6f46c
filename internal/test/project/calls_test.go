package project

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tejime/tejime/internal/test/testnode"
)

const signingKey = "the key of the released calls"

// Participants in other languages depend on each header of each operation.
func TestCallsKeepWhatWasReleased(t *testing.T) {
	t.Parallel()
	node := testnode.New(t, "--signing-key", signingKey).Start()
	cluster := clusterOf(t, node)
	var mu sync.Mutex
	var facts []string
	notified := make(chan struct{})
	noteNotification := sync.OnceFunc(func() { close(notified) })
	participant := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		facts = append(facts, callFacts(r, cluster)...)
		if r.URL.Path == "/notify" {
			noteNotification()
		}
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.WriteHeader(cmp.Or(status, http.StatusOK))
	}))
	defer participant.Close()

	const branch = `"name": "a/b 手", "payload": {"yen": 1.50}, `
	runs := map[string]string{"sagas 1": `"steps": [{` + branch + `"action": "@action?status=500", "query": "@query", "compensate": "@compensate"},
		{"name": "last", "action": "@last?status=422"}], "notify": {"url": "@notify", "payload": {"yen": 1.50}}`}
	for _, status := range []string{"200", "422"} {
		runs["tcc "+status] = `"branches": [{` + branch + `"try": "@try?status=` + status + `", "confirm": "@confirm", "cancel": "@cancel"}]`
		runs["2pc "+status] = `"branches": [{` + branch + `"prepare": "@prepare?status=` + status + `", "commit": "@commit", "rollback": "@rollback"}]`
	}
	for id, fields := range runs {
		body := fmt.Sprintf(`{"id": %q, "timeout": "1h", %s}`, id, strings.ReplaceAll(fields, "@", participant.URL+"/"))
		if _, err := testnode.Ask[struct{}](node, "POST /v1/"+strings.Fields(id)[0]+"?wait=5m", body); err != nil {
			t.Fatal(err)
		}
	}
	<-notified
	mu.Lock()
	defer mu.Unlock()
	holdTo(t, "testdata/calls.txt", facts)
}

// callFacts has each header's value, or its form where the value varies.
func callFacts(r *http.Request, cluster string) []string {
	op := strings.TrimPrefix(r.URL.Path, "/")
	if op == "last" {
		return nil
	}
	body, _ := io.ReadAll(r.Body) // a short one makes a wrong fact
	facts := []string{fmt.Sprintf("%s is a %s of %s", op, r.Method, body)}
	for name := range r.Header {
		value := strings.NewReplacer(cluster, "CLUSTER", releasedMAC(r, body), "MAC").Replace(r.Header.Get(name))
		facts = append(facts, op+" has "+name+": "+formOf(value))
	}
	return facts
}

func formOf(value string) string {
	for form, pattern := range map[string]string{
		"TIMESTAMP":   `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z$`,
		"UUID":        `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`,
		"TRACEPARENT": `^00-[0-9a-f]{32}-[0-9a-f]{16}-0[01]$`,
		"COUNT":       `^[1-9]\d*$`,
	} {
		value = regexp.MustCompile(pattern).ReplaceAllString(value, form)
	}
	return value
}

func clusterOf(t *testing.T, node *testnode.Node) string {
	state, err := testnode.Ask[struct{ Cluster string }](node, "GET /v1/cluster", "")
	if err != nil {
		t.Fatal(err)
	}
	return state.Cluster
}

// releasedMAC is the signature as a participant computes it from the manual. It
// shares no code with the product, and must not follow a change there.
func releasedMAC(r *http.Request, body []byte) string {
	mac := hmac.New(sha256.New, []byte(signingKey))
	fmt.Fprintf(mac, "tejime-v1\n%s\n%s\n", r.Method, r.RequestURI)
	for name := range strings.FieldsSeq(`tejime-cluster tejime-transaction tejime-began tejime-branch tejime-op
		idempotency-key tejime-operation tejime-digest tejime-deadline tejime-commit-timestamp`) {
		fmt.Fprintf(mac, "%s:%s\n", name, r.Header.Get(name))
	}
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}
