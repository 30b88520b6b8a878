//go:build !cgo

package proc

func inheritedSignals() (ignored, blocked uint64, known bool) { return 0, 0, false }
