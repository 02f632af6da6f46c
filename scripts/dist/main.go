// Dist builds the release archives and their checksums. Run it as "make dist".
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the release's name")
	out := flag.String("out", "dist", "the folder for the archives")
	flag.Parse()
	if *version == "" || flag.NArg() == 0 {
		log.Fatal("usage: dist -version VERSION [-out DIR] OS/ARCH...")
	}
	if err := release(*version, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func release(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		name, archive, err := pack(version, platform)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, name), archive, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		log.Print(filepath.Join(out, name))
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// pack returns an archive of one folder, with the binary, the manual and deploy/.
func pack(version, platform string) (name string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "tejime-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(stage)
	system, architecture, _ := strings.Cut(platform, "/")
	name = strings.Join([]string{"tejime", version, system, architecture}, "_")
	folder := filepath.Join(stage, name)

	build := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", folder+"/", "./cmd/tejime")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture), os.Stderr
	if err := build.Run(); err != nil {
		return "", nil, err
	}
	readme, err := os.ReadFile("README.md")
	err = errors.Join(err, os.WriteFile(filepath.Join(folder, "README.md"), readme, 0o644), copyTree(folder, "docs"), copyTree(folder, "deploy"))
	if err != nil {
		return "", nil, err
	}

	var buffer bytes.Buffer
	if system == "windows" {
		zipped := zip.NewWriter(&buffer)
		err = errors.Join(zipped.AddFS(os.DirFS(stage)), zipped.Close())
		return name + ".zip", buffer.Bytes(), err
	}
	compressed := gzip.NewWriter(&buffer)
	tarred := tar.NewWriter(compressed)
	err = errors.Join(tarred.AddFS(os.DirFS(stage)), tarred.Close(), compressed.Close())
	return name + ".tar.gz", buffer.Bytes(), err
}

// copyTree copies a folder of the repository, less its tests.
func copyTree(into, tree string) error {
	if err := os.CopyFS(filepath.Join(into, tree), os.DirFS(tree)); err != nil {
		return err
	}
	return filepath.WalkDir(filepath.Join(into, tree), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.Contains(entry.Name(), "_test.") {
			return os.Remove(path)
		}
		return err
	})
}
