// Echo is a participant to experiment with. It prints each call and answers with
// the body that it was sent, except that it refuses any path that ends in /refuse.
// It keeps no state; package participant is the way to write one that does.
package main

import (
	"flag"
	"io"
	"log"
	"net/http"
	"strings"
	"time"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:7490", "the `HOST:PORT` to listen on")
	flag.Parse()
	server := http.Server{Addr: *listen, Handler: http.HandlerFunc(echo), ReadTimeout: 10 * time.Second}
	log.Printf("listening on %s", *listen)
	log.Fatal(server.ListenAndServe())
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	log.Printf("%q of %q in %q: %q", r.Header.Get("Tejime-Op"), r.Header.Get("Tejime-Branch"), r.Header.Get("Tejime-Transaction"), body)
	if strings.HasSuffix(r.URL.Path, "/refuse") {
		http.Error(w, "declined", http.StatusUnprocessableEntity)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // the coordinator asks again if this is lost
}
