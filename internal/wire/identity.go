package wire

// An Identity is the reply of GET /v1/whoami.
type Identity struct {
	// Name is the token's, and is empty when the server uses none.
	Name string `json:"name"`
	Role string `json:"role"`
	// Tokens says whether the server asks for a token.
	Tokens bool `json:"tokens"`
}
