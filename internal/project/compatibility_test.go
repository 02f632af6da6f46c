package project

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/tejime/tejime/internal/testenv"
)

var record = flag.Bool("record", false, "add what is new to the lists in testdata")

// holdTo compares an interface, as a list of facts that its users may rely on,
// with the released list. A fact is worded so that it goes only if they break.
func holdTo(t *testing.T, file string, facts []string) {
	text, err := os.ReadFile(file)
	if err != nil && !*record {
		t.Fatal(err)
	}
	var released []string
	for line := range strings.Lines(string(text)) {
		released = append(released, strings.TrimSpace(line))
	}
	for _, fact := range released {
		if !slices.Contains(facts, fact) {
			t.Errorf("this was released, and must stay: %s", fact)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, facts))))
	if *record {
		if err := os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, fact := range all {
		if !slices.Contains(released, fact) {
			t.Errorf("this is new; if it is meant to be kept for good, run the test with -record: %s", fact)
		}
	}
}

func TestGoAPIKeepsWhatWasReleased(t *testing.T) {
	all, err := dependencies()
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, pkg := range publicPackages(all) {
		paths = append(paths, strings.TrimSuffix(module+"/"+pkg, "/."))
	}
	list := exec.Command("go", append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...)
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	compiled := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })

	var facts []string
	for _, path := range paths {
		pkg, err := loader.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				facts = append(facts, goFacts(pkg.Scope().Lookup(name))...)
			}
		}
	}
	holdTo(t, "testdata/go.txt", facts)
}

func goFacts(object types.Object) (facts []string) {
	text := func(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, text(object.Type()), object.Val())}
	case *types.TypeName:
	default:
		return []string{name + " " + text(object.Type())}
	}
	if structure, ok := object.Type().Underlying().(*types.Struct); ok {
		facts = append(facts, text(object.Type())+" struct")
		for field := range structure.Fields() {
			if field.Exported() {
				facts = append(facts, name+"."+field.Name()+" "+text(field.Type()))
			}
		}
	} else { // an interface stands whole, since a new method breaks those who implement it
		facts = append(facts, text(object.Type())+" "+text(object.Type().Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			facts = append(facts, name+"."+method.Obj().Name()+" "+text(method.Type()))
		}
	}
	return facts
}

func TestOpenAPIKeepsWhatWasReleased(t *testing.T) {
	document, err := openapi3.NewLoader().LoadFromFile(root + "/internal/httpapi/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	var facts []string
	for name, schema := range document.Components.Schemas {
		facts = append(facts, schemaFacts(name, schema)...)
	}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			route := method + " " + path
			for _, p := range operation.Parameters {
				facts = append(facts, schemaFacts(fmt.Sprintf("%s %s %s (required: %v)", route, p.Value.In, p.Value.Name, p.Value.Required), p.Value.Schema)...)
			}
			bodies := map[string]openapi3.Content{}
			if body := operation.RequestBody; body != nil {
				bodies[fmt.Sprintf("takes (required: %v)", body.Value.Required)] = body.Value.Content
			}
			for status, response := range operation.Responses.Map() {
				bodies["answers "+status] = response.Value.Content
			}
			for role, content := range bodies {
				for mediaType, media := range content {
					facts = append(facts, schemaFacts(route+" "+role+" "+mediaType, media.Schema)...)
				}
			}
		}
	}
	holdTo(t, "testdata/http.txt", facts)
}

func schemaFacts(where string, ref *openapi3.SchemaRef) []string {
	if ref == nil {
		return []string{where}
	}
	if ref.Ref != "" {
		return []string{where + " is " + strings.TrimPrefix(ref.Ref, "#/components/schemas/")}
	}
	schema := ref.Value
	fact := fmt.Sprint(where, " is ", schema.Type.Slice())
	if schema.Nullable {
		fact += " or null"
	}
	if len(schema.Required) > 0 {
		fact += fmt.Sprint(" with ", slices.Sorted(slices.Values(schema.Required)))
	}
	facts := []string{fact}
	for _, value := range schema.Enum {
		facts = append(facts, fmt.Sprint(where, " may be ", value))
	}
	for name, property := range schema.Properties {
		facts = append(facts, schemaFacts(where+"."+name, property)...)
	}
	for _, alternative := range slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf) {
		facts = append(facts, schemaFacts(where, alternative)...)
	}
	for _, element := range []*openapi3.SchemaRef{schema.Items, schema.AdditionalProperties.Schema} {
		if element != nil {
			facts = append(facts, schemaFacts(where+"[]", element)...)
		}
	}
	return facts
}

func TestCommandLineKeepsWhatWasReleased(t *testing.T) {
	var facts []string
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		command := queue[0]
		help, err := exec.Command(testenv.Tejime(t), append(strings.Fields(command), "--help")...).Output()
		if err != nil {
			t.Fatal(command, err)
		}
		for _, name := range captures(`(?m)^  (?:-\w, |    )(--[\w-]+)`, string(help)) {
			facts = append(facts, "tejime"+command+" "+name)
		}
		for _, list := range captures(`(?s)Available Commands:\n(.*?)\n\n`, string(help)) {
			for _, name := range captures(`(?m)^  (\S+)`, list) {
				queue = append(queue, command+" "+name)
			}
		}
	}
	holdTo(t, "testdata/commands.txt", facts)
}

func TestModuleCanBeInstalledFromAnywhere(t *testing.T) {
	if len(captures(`(?m)^\s*(replace|exclude)\b`, read(t, "go.mod"))) > 0 {
		t.Error("go install refuses a go.mod that has a replace or an exclude")
	}
}
