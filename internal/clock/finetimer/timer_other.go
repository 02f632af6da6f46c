//go:build !linux

package finetimer

import "errors"

func newFine() (Timer, error) { return nil, errors.ErrUnsupported }
