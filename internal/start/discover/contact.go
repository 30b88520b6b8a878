package discover

// What rank 0 leaves for the others in a launcher's key-value store or in a
// directory: a random id and secret, its node and its addresses.

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/rendezvous"
)

type contactInfo struct {
	id, secret, node string
	addrs            []string
}

func newContactInfo(node string) contactInfo {
	addrs, _ := network.Addrs("") // with none, only this node can come
	return contactInfo{rand.Text(), rand.Text(), node, addrs}
}

// String has no spaces and no "=", which PMI cannot carry.
func (c contactInfo) String() string {
	node := strings.NewReplacer(",", "_", " ", "_", "=", "_").Replace(c.node)
	return strings.Join(append([]string{c.id, c.secret, node}, c.addrs...), ",")
}

func parseContactInfo(text string) (contactInfo, error) {
	f := strings.Split(text, ",")
	if len(f) < 3 || slices.Contains(f[:2], "") {
		return contactInfo{}, errors.New("rank 0's entry is malformed; install the same rankshim on every node")
	}
	return contactInfo{f[0], f[1], f[2], f[3:]}, nil
}

func (c contactInfo) route(way, node string, mine bool) *Route {
	p := &Route{Way: way, Job: c.id, Secret: c.secret, Point: rendezvous.Point{Name: c.node, Host: mine}}
	if !mine && c.node != node { // else by loopback
		p.Point.Hosts = c.addrs
	}
	return p
}

// With spare nodes, the rankshim that starts the step serves the rendezvous, and
// leaves its contact info in the step's environment.

// ManagerVariable holds that contact info. Its name is released, so it stays.
const ManagerVariable = "RANKSHIM_DRIVER"

// NewManager returns the route for the process that starts a step, and the
// value of ManagerVariable for the step's tasks. The job and its secret are random.
func NewManager(node string) (*Route, string) {
	c := newContactInfo(node)
	return c.route("a step of our own", node, true), c.String()
}

// OfManager returns the route for a task of that step.
func OfManager(contact, node string) (*Route, error) {
	c, err := parseContactInfo(contact)
	if err != nil {
		return nil, err
	}
	return c.route("the rankshim that started the step", node, false), nil
}
