package server

func (n *Node) startRelays() error { return nil }
