package plan

import "slices"

// Endpoint is where one process listens. Sending the list to every task costs
// ranks times ranks in bytes, so it is done only if a framework needs it.
type Endpoint struct {
	Role  Role   `json:"role"`
	Index int    `json:"index"`
	Addr  string `json:"addr"`
	Port  int    `json:"port"`
}

// SortEndpoints puts each role's endpoints in order of index.
func SortEndpoints(all []Endpoint) {
	slices.SortStableFunc(all, func(a, b Endpoint) int { return a.Index - b.Index })
}
