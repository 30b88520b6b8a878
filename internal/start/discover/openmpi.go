package discover

// Open MPI: rank 0 publishes its contact info through PMIx. The client in pmix.go speaks
// an internal format, so it is used only with the major versions that it is
// known to suit. With PMIx 3 it makes a later MPI_Init hang; there, members look
// for rank 0 on the hosts of the job.

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/waiting"
)

func viaOpenMPI(s *search) (*Route, error) {
	version := os.Getenv("PMIX_VERSION")
	if major, _, _ := strings.Cut(version, "."); slices.Contains([]string{"4", "5", "6", "7"}, major) {
		return viaPMIx(s, version)
	}
	if os.Getenv("OMPI_MCA_orte_hnp_uri") == "" {
		return nil, NoWay{fmt.Errorf("rankshim cannot talk to PMIX_VERSION=%q", version)}
	}
	hosts := []string{network.Loopback}
	regex := os.Getenv("OMPI_MCA_orte_node_regex") // absent on mpirun's own host
	listed, err := hostlist.ExpandRegex(regex)
	if regex == "" {
		listed, err = hostlist.Expand(os.Getenv("SLURM_JOB_NODELIST"))
	}
	if err != nil {
		return nil, NoWay{fmt.Errorf("the job's host list is malformed: %w", err)}
	}
	if len(listed) == 0 && s.ID.LocalRank == 0 && s.ID.Rank != 0 {
		return nil, NoWay{errors.New("this Open MPI does not tell " + s.ID.Node + " the job's hosts")}
	}
	p := s.amongHosts("Open MPI's host list", append(hosts, listed...))
	p.Secret = openMPISecret()
	return p, nil
}

// openMPISecret is 128 random bits that Open MPI 4 gives each job.
func openMPISecret() string { return os.Getenv("OMPI_MCA_orte_precondition_transports") }

// metBefore leaves a mark in the server's session folder, which mpirun removes. A
// second client would be given the first one's contact info, and wait there.
func metBefore(rank int) bool {
	dir := os.Getenv("PMIX_SERVER_TMPDIR")
	if dir == "" {
		return false
	}
	job := url.PathEscape(os.Getenv("PMIX_NAMESPACE") + "-" + path.Base(os.Getenv("PMIX_SERVER_URI3")))
	mark, err := os.OpenFile(path.Join(dir, fmt.Sprintf("rankshim-%s-%d", job, rank)), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		_ = mark.Close()
	}
	return errors.Is(err, os.ErrExist)
}

func viaPMIx(s *search, version string) (*Route, error) {
	namespace := os.Getenv("PMIX_NAMESPACE")
	if metBefore(s.ID.Rank) {
		return nil, NoWay{errors.New("an earlier rankshim of this mpirun has used PMIx, which works only once")}
	}
	fd, err := dialPMIx(os.Getenv("PMIX_SERVER_URI3"))
	if err != nil {
		return nil, NoWay{err}
	}
	client := &pmix{conn: descriptor(fd)}
	key := "rankshim." + namespace
	c, err := waiting.For(s.Limit, "rank 0 has not published its address through PMIx; check that it started under rankshim",
		func(context.Context) (contactInfo, error) {
			if err := client.hello(namespace, s.ID.Rank, version); err != nil {
				return contactInfo{}, err
			}
			if s.ID.Rank == 0 {
				c := newContactInfo(s.ID.Node)
				return c, client.publish(key, c.String())
			}
			text, err := client.lookup(key)
			if err != nil {
				return contactInfo{}, err
			}
			return parseContactInfo(text)
		})
	if err != nil {
		return nil, err
	}
	// mpirun wants a finalize from whoever connected, and keeps what was published.
	// It must come before the rendezvous: once any trainer on this node has connected,
	// the server reads all of the job's messages in that trainer's encoding. The socket
	// stays open, across exec too: closing it races with the trainer's own connection.
	_, err = waiting.For(s.Limit, "the PMIx server does not answer", func(context.Context) (bool, error) { return true, client.finalize() })
	if err != nil {
		return nil, err
	}
	return c.route("PMIx", s.ID.Node, s.ID.Rank == 0), nil
}
