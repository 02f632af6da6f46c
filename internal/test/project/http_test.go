package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

func TestOpenAPIKeepsWhatWasReleased(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromFile(root + "/internal/api/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	api := apiFacts{described: map[string]bool{}}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			api.addRoute(method+" "+path, operation)
		}
	}
	holdTo(t, "testdata/http.txt", api.facts)
}

// A direction says who may not demand more, and who may not give less.
type direction string

const (
	request direction = "request"
	reply   direction = "reply"
)

type apiFacts struct {
	facts     []string
	described map[string]bool // named schemas, with their direction
}

func (a *apiFacts) addf(format string, args ...any) {
	a.facts = append(a.facts, fmt.Sprintf(format, args...))
}

func (a *apiFacts) addRoute(route string, operation *openapi3.Operation) {
	var needed []string
	for _, p := range operation.Parameters {
		a.addSchema(request, route+" "+p.Value.In+" "+p.Value.Name, p.Value.Schema)
		if p.Value.Required {
			needed = append(needed, p.Value.Name)
		}
	}
	if body := operation.RequestBody; body != nil {
		for mediaType, media := range body.Value.Content {
			a.addSchema(request, route+" takes "+mediaType, media.Schema)
		}
		if body.Value.Required {
			needed = append(needed, "body")
		}
	}
	a.addf("%s is %s and needs only %v", route, operation.OperationID, slices.Sorted(slices.Values(needed)))
	for status, response := range operation.Responses.Map() {
		for name := range response.Value.Headers {
			a.addf("%s answers %s with %s", route, status, name)
		}
		for mediaType, media := range response.Value.Content {
			a.addSchema(reply, route+" answers "+status+" "+mediaType, media.Schema)
		}
	}
}

func (a *apiFacts) addSchema(way direction, where string, ref *openapi3.SchemaRef) {
	if ref == nil {
		a.addf("%s", where)
		return
	}
	if ref.Ref != "" {
		name := strings.TrimPrefix(ref.Ref, "#/components/schemas/")
		a.addf("%s is %s", where, name)
		if where = string(way) + " " + name; a.described[where] {
			return
		}
		a.described[where] = true
	}
	schema := ref.Value
	alternatives := slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf)
	for _, alternative := range alternatives {
		a.addSchema(way, where, alternative)
	}
	if len(alternatives) == 0 {
		a.addf("%s is %s", where, cmp.Or(strings.Join(schema.Type.Slice(), " or "), "anything"))
	}
	a.addPresence(way, where, schema)
	for _, value := range schema.Enum {
		a.addf("%s may be %v", where, value)
	}
	for name, property := range schema.Properties {
		a.addSchema(way, where+"."+name, property)
	}
	for _, element := range []*openapi3.SchemaRef{schema.Items, schema.AdditionalProperties.Schema} {
		if element != nil {
			a.addSchema(way, where+"[]", element)
		}
	}
}

// addPresence lets a reply gain a field that is always there, and a request none.
func (a *apiFacts) addPresence(way direction, where string, schema *openapi3.Schema) {
	if way == request {
		if len(schema.Properties) > 0 {
			a.addf("%s needs only %v", where, slices.Sorted(slices.Values(schema.Required)))
		}
		return
	}
	for name, property := range schema.Properties {
		if slices.Contains(schema.Required, name) {
			a.addf("%s.%s is always there", where, name)
		}
		if !property.Value.Nullable {
			a.addf("%s.%s is never null", where, name)
		}
	}
}
