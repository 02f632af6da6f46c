package shm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"unsafe"

	"github.com/tejime/tejime/internal/clock/bound"
)

var errNotClockFile = errors.New("it is not a Tejime clock file")

// A Reader is a clock file mapped for reading. It has no Close: the mapping goes
// when the Reader is collected, so no reader can touch unmapped memory.
type Reader struct {
	page *Page
	info fs.FileInfo
}

// Open maps the file that a Writer keeps.
func Open(path string) (*Reader, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|openWithoutWaiting, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, err := mapReader(file, false)
	if err == nil {
		err = r.page.checkHeader()
		runtime.KeepAlive(r)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func mapReader(file *os.File, writable bool) (*Reader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() < fileBytes {
		return nil, errNotClockFile
	}
	data, err := mapFile(file, writable)
	if err != nil {
		return nil, err
	}
	r := &Reader{page: (*Page)(unsafe.Pointer(&data[0])), info: info}
	runtime.AddCleanup(r, unmap, data)
	return r, nil
}

// Load copies the latest snapshot to s.
func (r *Reader) Load(s *bound.Snapshot) error {
	err := r.page.Load(s)
	runtime.KeepAlive(r)
	return err
}

// Replaced reports whether path now names another file than the mapped one.
func (r *Reader) Replaced(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !os.SameFile(info, r.info)
}

// A Writer is the one process that may publish to a clock file.
type Writer struct {
	*Reader
	file *os.File
}

// Create locks and maps the file, making it if need be. It never truncates or
// replaces one, since readers may have it mapped. The error is
// errors.ErrUnsupported on a system without shared clock files.
func Create(path string) (*Writer, error) {
	if !supported {
		return nil, errors.ErrUnsupported
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|openWithoutWaiting, 0o644)
	if err != nil {
		return nil, err
	}
	r, err := adopt(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), release(file))
	}
	return &Writer{Reader: r, file: file}, nil
}

func adopt(file *os.File) (*Reader, error) {
	if err := lock(file); err != nil {
		return nil, err
	}
	if err := formatIfBlank(file); err != nil {
		return nil, err
	}
	r, err := mapReader(file, true)
	if err != nil {
		return nil, err
	}
	if err := r.page.checkHeader(); err != nil {
		return nil, err
	}
	// The lock shows that this file's last writer has gone. It shows nothing
	// about the writer of a file that this one was copied from.
	if inode := inodeOf(r.info); r.page.inode.Load() != inode {
		r.page.Store(bound.Snapshot{})
		r.page.inode.Store(inode)
	}
	return r, nil
}

// formatIfBlank also accepts a file of zeros, which a power cut can leave. It
// writes every byte, so that a full disk fails here and not in a page fault.
func formatIfBlank(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > fileBytes {
		return err
	}
	content := make([]byte, fileBytes)
	if _, err := file.ReadAt(content[:info.Size()], 0); err != nil || len(bytes.Trim(content, "\x00")) > 0 {
		return err
	}
	page := (*Page)(unsafe.Pointer(&content[0]))
	page.magic.Store(magic)
	page.version.Store(version)
	_, err = file.WriteAt(content, 0)
	return err
}

// Store publishes s. Only one goroutine may call it at a time.
func (w *Writer) Store(s bound.Snapshot) {
	w.page.Store(s)
	runtime.KeepAlive(w)
}

// Close lets another writer in. The last snapshot stays until it expires.
func (w *Writer) Close() error { return release(w.file) }
