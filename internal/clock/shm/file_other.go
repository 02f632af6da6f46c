//go:build !linux && !darwin

package shm

import (
	"errors"
	"io/fs"
	"os"
)

const (
	supported          = false
	openWithoutWaiting = 0
)

func mapFile(*os.File, bool) ([]byte, error) { return nil, errors.ErrUnsupported }
func unmap([]byte)                           {}
func lock(*os.File) error                    { return errors.ErrUnsupported }
func release(file *os.File) error            { return file.Close() }
func inodeOf(fs.FileInfo) uint64             { return 0 }
