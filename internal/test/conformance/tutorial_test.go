//go:build unix

package conformance

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tejime/tejime/internal/test/testenv"
	"github.com/tejime/tejime/internal/test/testnode"
)

// The page is followed as it is written, on free ports.
func TestTutorial(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs/tutorial.md"))
	if err != nil {
		t.Fatal(err)
	}
	if words := len(strings.Fields(string(page))); words > 1500 {
		t.Errorf("the tutorial has %d words; keep it to 1,500, so that it takes fifteen minutes", words)
	}
	languages := map[string]func(*testing.T) []string{"Python": pythonSettings, "TypeScript": typeScriptSettings, "Go": goSettings}
	for _, section := range languageSection.FindAllStringSubmatch(string(page), -1) {
		if languages[section[1]] == nil {
			t.Errorf("nothing runs the section for %q", section[1])
		}
	}
	for language, settings := range languages {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			followTutorial(t, inLanguage(string(page), language), settings(t))
		})
	}
}

var (
	languageSection = regexp.MustCompile(`(?s)<details><summary>(.*?)</summary>(.*?)</details>`)
	// An instruction is a block of code, or a link to the console.
	instruction = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```|<(http://.*?)>")
)

func inLanguage(page, language string) string {
	return languageSection.ReplaceAllStringFunc(page, func(section string) string {
		if languageSection.FindStringSubmatch(section)[1] != language {
			return ""
		}
		return section
	})
}

func followTutorial(t *testing.T, page string, settings []string) {
	port := func() string { return fmt.Sprint(testenv.FreePort(t)) }
	nodePort := port()
	page = strings.NewReplacer("7480", nodePort, "8081", port(), "5433", port()).Replace(page)
	settings = append(settings, "TEJIME_LISTEN=127.0.0.1:"+nodePort, "TEJIME_SERVER=127.0.0.1:"+nodePort)
	term := openTerminal(t, settings)

	for _, match := range instruction.FindAllStringSubmatch(page, -1) {
		switch kind, code, link := match[1], match[2], match[3]; {
		case link != "":
			findInConsole(t, link)
		case kind == "sh":
			term.enter(t, code)
		default:
			term.save(t, code)
		}
	}
}

// findInConsole checks what the page says of the console, once the transfer is stuck.
func findInConsole(t *testing.T, console string) {
	for path, texts := range map[string][]string{
		"":                     {"Needs attention", "third", "HTTP 500"},
		"transaction?id=third": {"Retry now", "HTTP 500"},
	} {
		testnode.Eventually(t, func() error {
			response, err := http.Get(console + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			html, err := io.ReadAll(response.Body)
			for _, text := range texts {
				if !strings.Contains(string(html), text) {
					return fmt.Errorf("/%s does not say %q", path, text)
				}
			}
			return err
		})
	}
}

func goSettings(t *testing.T) []string {
	return []string{"SOURCE=" + checkout(t), "GOWORK="}
}

// The packages are in npm's cache since the SDK's own were installed.
func typeScriptSettings(t *testing.T) []string {
	path := outputOf(t, inSDK(t, "typescript", "node_modules", "sh", "-c", `dirname "$(command -v node)"`)...)
	return []string{
		"SOURCE=" + commitOf(t, "package.json", "sdk/typescript", "internal/sqldialect/schema"), "PATH=" + path,
		"npm_config_prefer_offline=true", "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
		"npm_config_allow_git=none", // This is the default since npm 12.
	}
}

// Pip builds and installs Tejime, and finds all else among the SDK's tools and not on the network.
func pythonSettings(t *testing.T) []string {
	ask := func(name string) string {
		return outputOf(t, inSDK(t, "python", ".venv", "python", "-c", "import sysconfig; print(sysconfig.get_path('"+name+"'))")...)
	}
	return []string{
		"SOURCE=" + checkout(t), "PATH=" + ask("scripts"), "PYTHONPATH=" + ask("purelib"), "PYTHONDONTWRITEBYTECODE=",
		"PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0", // Pip reads this one the other way round.
	}
}

func checkout(t *testing.T) string {
	path, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// commitOf returns a new repository with these paths as they are now, committed or not.
func commitOf(t *testing.T, paths ...string) string {
	repository := t.TempDir()
	outputOf(t, "git", "init", "--quiet", repository)
	git := []string{"git", "-C", checkout(t), "--git-dir", repository + "/.git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"}
	outputOf(t, append(append(git, "add", "--"), append(paths, ":!*/node_modules")...)...)
	outputOf(t, append(git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Add the package")...)
	return repository
}

func outputOf(t *testing.T, command ...string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}
