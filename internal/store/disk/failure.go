package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// explain adds the folder and the fix to an error of the disk or of Pebble.
func explain(dir string, err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the disk of the data folder %s is full (%w); nothing acknowledged is lost: free some space, but delete nothing in that folder, and start again", dir, err)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("cannot write to the data folder %s (%w); let this user write there, or choose another folder", dir, err)
	case fromSystem && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("cannot use the data folder %s (%w); check the disk and the system's log, and start again", dir, err)
	default:
		return fmt.Errorf("the data folder %s is damaged (%w); keep a copy of it, and restore a backup into an empty folder", dir, err)
	}
}

// Fail ends all writing to the folder, and returns the explained first cause.
func (f *Folder) Fail(cause error) error {
	f.failOnce.Do(func() {
		f.failure = explain(f.dir, cause)
		close(f.failed)
	})
	return f.failure
}

// Failed is closed once the folder has failed.
func (f *Folder) Failed() <-chan struct{} { return f.failed }

// Err returns why the folder has failed, or nil.
func (f *Folder) Err() error {
	select {
	case <-f.failed:
		return f.failure
	default:
		return nil
	}
}

func (f *Folder) reportFailure(opts Options) {
	select {
	case <-f.closed:
	case <-f.failed:
		opts.Report(f.failure)
	}
}

// Report hands a failure to OnFailure, or else to the log.
func (o Options) Report(failure error) {
	if o.OnFailure != nil {
		o.OnFailure(failure)
	} else if o.Logger != nil {
		o.Logger.Error("the store has stopped", "error", failure)
	}
}

// halt fails the folder and never returns. Pebble answers a failed write with a
// panic or with endless retries, and a failed sync cannot be tried again. Holding
// the goroutine leaves the files as a crash would, and Pebble recovers from that.
func (f *Folder) halt(cause error) {
	_ = f.Fail(cause)
	select {}
}

// attempt runs one change to the files, unless the folder has failed.
func attempt[T any](f *Folder, change func() (T, error)) T {
	if err := f.Err(); err != nil {
		f.halt(err)
	}
	result, err := change()
	if err != nil {
		f.halt(err)
	}
	return result
}

func (f *Folder) attempt(change func() error) error {
	return attempt(f, func() (error, error) { return nil, change() })
}

// guardedFS halts a caller whose change to the files fails.
type guardedFS struct {
	vfs.FS
	folder *Folder
}

func (g guardedFS) file(open func() (vfs.File, error)) (vfs.File, error) {
	return guardedFile{attempt(g.folder, open), g.folder}, nil
}

func (g guardedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(g.PathBase(name), "marker.") {
		// Pebble counts on a marker's directory entry not to outlive, in a crash,
		// that of the manifest it names. Not every filesystem promises that.
		_ = syncDir(g, g.PathDir(name)) // halts on failure
	}
	return g.file(func() (vfs.File, error) {
		file, err := g.FS.Create(name, category)
		if strings.HasSuffix(name, ".log") {
			file = &newLog{File: file}
		}
		return file, err
	})
}

func (g guardedFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.file(func() (vfs.File, error) { return g.FS.ReuseForWrite(from, to, category) })
}

func (g guardedFS) OpenDir(name string) (vfs.File, error) {
	return g.file(func() (vfs.File, error) { return g.FS.OpenDir(name) })
}

func (g guardedFS) Rename(from, to string) error {
	return g.folder.attempt(func() error { return g.FS.Rename(from, to) })
}

// Lock does nothing: the Folder took the lock before it read the format.
func (guardedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (g guardedFS) Unwrap() vfs.FS { return g.FS }

type guardedFile struct {
	vfs.File
	folder *Folder
}

func (g guardedFile) Write(p []byte) (int, error) {
	return attempt(g.folder, func() (int, error) { return g.File.Write(p) }), nil
}

func (g guardedFile) SyncTo(length int64) (bool, error) {
	return attempt(g.folder, func() (bool, error) { return g.File.SyncTo(length) }), nil
}

func (g guardedFile) Sync() error     { return g.folder.attempt(g.File.Sync) }
func (g guardedFile) SyncData() error { return g.folder.attempt(g.File.SyncData) }

type pebbleLogger struct {
	log    *slog.Logger
	folder *Folder
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Warn("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) { l.folder.halt(fmt.Errorf(format, args...)) }
