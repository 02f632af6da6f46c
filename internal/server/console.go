package server

import "net/http"

func (n *Node) newConsole(api http.Handler) http.Handler { return api }
