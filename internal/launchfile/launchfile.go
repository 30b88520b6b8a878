// Package launchfile reads other launchers' files.
package launchfile

import (
	"errors"

	"github.com/rankshim/rankshim/internal/config"
)

// Stage is one job that a launch file asks for.
type Stage struct {
	Name                   string
	Framework              string
	Vars                   []config.Var
	Workers                int
	Cards                  []int
	Servers                int
	HostServers            int
	Scheduler              bool
	JobWorkers, JobServers int
	OneTask                bool
	Warnings               []string
}

// Read returns the stages of a launch file.
func Read(path string, visible func() []string) ([]Stage, error) {
	return nil, errors.ErrUnsupported
}
