// Package mutation shows that tests can fail. A [Break] takes one rule out of
// the real source, through "go test -overlay", and names the test that must
// notice. No file is changed, and product code needs no switch for it.
//
// The breaks are in package breaks, one file for each area. To run them:
//
//	go run ./internal/test/mutation/mutate [NAME-PREFIX]...
package mutation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Break is a deliberate bug.
type Break struct {
	Name     string // area/what-is-wrong
	File     string // from the module's root, with slashes
	Old, New string // Old must occur in File exactly once
	Test     Test   // that must fail
	// Want, if set, must be in the test's output, so that it fails for the right reason.
	Want string
}

// A Test names one test.
type Test struct {
	Package string // its folder, from the module's root
	Name    string // in full; a slash and a pattern may follow, to pick subtests
	Flags   string // for it, with spaces between them
}

func (t Test) function() string {
	name, _, _ := strings.Cut(t.Name, "/")
	return name
}

// Find returns an error unless the package declares the test.
func (t Test) Find(root string) error {
	files, err := filepath.Glob(filepath.Join(root, filepath.FromSlash(t.Package), "*_test.go"))
	if err != nil {
		return err
	}
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil || bytes.Contains(source, []byte("\nfunc "+t.function()+"(t *testing.T)")) {
			return err
		}
	}
	return fmt.Errorf("%q has no test %q; name the one that must catch the break, in full", t.Package, t.function())
}

// Control runs the test on the unbroken source, where it has to pass. Go's cache may answer.
func (t Test) Control(ctx context.Context, root string) error {
	output, err := t.command(ctx, root, "-v").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.function()+" ") {
		return fmt.Errorf("%s does not pass even without a break:\n%s", t.Name, output)
	}
	return nil
}

// command leaves out vet, which would object to the dead code of many breaks.
func (t Test) command(ctx context.Context, root string, flags ...string) *exec.Cmd {
	only := "^" + t.function() + "$" + strings.TrimPrefix(t.Name, t.function())
	args := slices.Concat([]string{"test", "-failfast", "-vet=off"}, flags, []string{"./" + t.Package, "-run", only}, strings.Fields(t.Flags))
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = root
	return cmd
}

// runOver passes the overlay in the environment, so that it also reaches the
// programs that the test builds. One that is already built would lack the break.
func (t Test) runOver(ctx context.Context, root, overlay string) (string, error) {
	flags, err := exec.CommandContext(ctx, "go", "env", "GOFLAGS").Output()
	if err != nil {
		return "", fmt.Errorf("reading Go's flags: %w", err)
	}
	cmd := t.command(ctx, root, "-count=1")
	cmd.Env = append(os.Environ(), fmt.Sprintf("GOFLAGS=%s '-overlay=%s'", bytes.TrimSpace(flags), overlay), "TEJIME_TEST_BINARY=")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// ErrSurvived means that the test passed in spite of the break.
var ErrSurvived = errors.New("the test still passes")

// Apply returns the broken source.
func (b Break) Apply(root string) ([]byte, error) {
	source, err := os.ReadFile(b.path(root))
	if err != nil {
		return nil, err
	}
	source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n"))
	if n := bytes.Count(source, []byte(b.Old)); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once; bring the break up to date", b.File, b.Old, n)
	}
	return bytes.Replace(source, []byte(b.Old), []byte(b.New), 1), nil
}

func (b Break) path(root string) string { return filepath.Join(root, filepath.FromSlash(b.File)) }

// Run runs the test on the broken source. It returns nil if the test notices.
func (b Break) Run(ctx context.Context, root string) error {
	if err := b.Test.Find(root); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "mutation")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	overlay, err := b.writeOverlay(root, dir)
	if err != nil {
		return err
	}
	output, err := b.Test.runOver(ctx, root, overlay)
	switch {
	case err == nil:
		return ErrSurvived
	case !strings.Contains(output, "--- FAIL: "+b.Test.function()+" "):
		return fmt.Errorf("the test did not fail, but the run did: %w\n%s", err, output)
	case !strings.Contains(output, b.Want):
		return fmt.Errorf("the test failed without saying %q:\n%s", b.Want, output)
	}
	return nil
}

func (b Break) writeOverlay(root, dir string) (string, error) {
	source, err := b.Apply(root)
	if err != nil {
		return "", err
	}
	broken, overlay := filepath.Join(dir, filepath.Base(b.File)), filepath.Join(dir, "overlay")
	index, err := json.Marshal(map[string]map[string]string{"Replace": {b.path(root): broken}})
	return overlay, errors.Join(err, os.WriteFile(broken, source, 0o600), os.WriteFile(overlay, index, 0o600))
}

// Root returns the folder of the module that holds the working directory.
func Root(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module's root: %w", err)
	}
	return strings.TrimSpace(string(output)), nil
}
