// Paddle's own launchers and rankshim start the same job on the same ports, and
// each process's variables are compared. framework/paddle.go explains the differences.

package test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// savedEnvironments runs a launcher that starts count processes, and returns
// their variables by endpoint.
func savedEnvironments(t *testing.T, c *cluster, launcher string, count int) map[string]map[string]string {
	t.Helper()
	dir, err := os.MkdirTemp(c.Dir, "")
	if err != nil {
		t.Fatal(err)
	}
	must(t, c, login, fmt.Sprintf("cd %s; %s %s . %d", dir, launcher, clustertest.Path(t, "test/testdata/frameworks/save_environment.py"), count))
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	all := map[string]map[string]string{}
	for _, file := range files {
		var env map[string]string
		data, err := os.ReadFile(file)
		if err := cmp.Or(err, json.Unmarshal(data, &env)); err != nil {
			t.Fatal(err)
		}
		all[cmp.Or(env["PADDLE_CURRENT_ENDPOINT"], env["POD_IP"]+":"+env["PADDLE_PORT"])] = env
	}
	if len(all) != count {
		t.Fatalf("%s: want %d endpoints, got %v", launcher, count, all)
	}
	return all
}

// paddleDifferences names what rankshim leaves out (-), changes (~) and adds (+).
func paddleDifferences(theirs, ours map[string]string) (names []string) {
	// The test, Python and importing Paddle set these.
	notTheLaunchers := []string{"PATH", "HOME", "LC_CTYPE", "FLAGS_START_PORT", "CUSTOM_DEVICE_ROOT", "OMP_NUM_THREADS"}
	for name, value := range theirs {
		switch own, set := ours[name]; {
		case slices.Contains(notTheLaunchers, name):
		case !set:
			names = append(names, "-"+name)
		case own != value:
			names = append(names, "~"+name)
		}
	}
	paddles := regexp.MustCompile(`^(PADDLE|POD|FLAGS|TRAINING|STAGE|HETER)_`)
	for name := range ours {
		if _, set := theirs[name]; !set && paddles.MatchString(name) && name != "FLAGS_START_PORT" {
			names = append(names, "+"+name)
		}
	}
	return names
}

func TestPaddleLaunchersGiveTheSame(t *testing.T) {
	clustertest.Need(t, clustertest.Paddle)
	c := clustertest.New(t, options{})
	python := clustertest.Tool(clustertest.Paddle, "bin/python")
	addresses := strings.NewReplacer("node1", c.Addr("node1"), "node2", c.Addr("node2"))
	const servers, trainers = "--servers=node1:12000,node2:12001 ", "=node1:12002,node2:12003 "
	const legacyServers = "+PADDLE_CURRENT_ENDPOINT +PADDLE_NNODES +PADDLE_PSERVER_NUMS +PADDLE_ROLE ~PADDLE_GLOO_FS_PATH -PADDLE_COORDINATOR_ENDPOINTS " +
		"-CUDA_VISIBLE_DEVICES -XPU_VISIBLE_DEVICES -FLAGS_selected_gpus -FLAGS_selected_xpus"
	for _, test := range []struct {
		name, theirs, ours string
		processes          int
		differences        string
		oneHost            bool
	}{
		{name: "collective", processes: 4, theirs: "--ips=node1,node2 --nproc_per_node=2 --start_port=12000", ours: "--nproc-per-node=2",
			differences: "+TRAINING_ROLE ~PADDLE_MASTER ~POD_NAME -PADDLE_AUTO_CLUSTER -PADDLE_BACKUP_ENV_PATH -PADDLE_LOG_DIR"},
		{name: "servers", processes: 4, theirs: servers + "--trainers" + trainers + "--gloo_port=12004", ours: "--servers=2",
			differences: "+PADDLE_CURRENT_ENDPOINT +PADDLE_NNODES +PADDLE_PSERVER_NUMS ~PADDLE_GLOO_FS_PATH ~PADDLE_WITH_GLOO " +
				"-POD_NAME -PADDLE_BACKUP_ENV_PATH -PADDLE_LOG_DIR"},
		// Without GPUs, it refuses a second host.
		{name: "legacy collective", oneHost: true, processes: 2, theirs: "--legacy=true --nproc_per_node=2 --backend=gloo", ours: "--nproc-per-node=2",
			differences: "+PADDLE_GLOBAL_RANK +PADDLE_GLOBAL_SIZE +PADDLE_LOCAL_RANK +PADDLE_LOCAL_SIZE +PADDLE_MASTER +PADDLE_NNODES +POD_NAME +TRAINING_ROLE " +
				"-PADDLE_WITH_GLOO -PADDLE_GLOO_FS_PATH -PADDLE_GLOO_RENDEZVOUS -PADDLE_LOCAL_DEVICE_IDS -PADDLE_WORLD_DEVICE_IDS"},
		{name: "legacy servers", processes: 4, theirs: servers + "--workers" + trainers + "--http_port=12004", ours: "--servers=2",
			differences: legacyServers},
		{name: "legacy stages", processes: 7,
			theirs: servers + "--workers" + trainers + "--heter_workers='node1:12004,node2:12005;node1:12006' --heter_devices='gpu;cpu' --http_port=12007",
			ours:   "--servers=2 --heter-workers=2,1 --heter-devices=gpu,cpu", differences: legacyServers},
	} {
		t.Run(test.name, func(t *testing.T) {
			const ports = "FLAGS_START_PORT=12000 "
			srun, clean := "srun -N2 ", `env -i PATH="$PATH" HOME="$HOME" `
			if test.oneHost {
				srun, clean = "", clean+ports
			}
			theirs := savedEnvironments(t, c, srun+clean+python+" -m paddle.distributed.launch "+addresses.Replace(test.theirs), test.processes)
			ours := savedEnvironments(t, c, ports+srun+"rankshim --framework=paddle "+test.ours+" "+python, test.processes)
			var got []string
			for endpoint := range theirs {
				if ours[endpoint] == nil {
					t.Fatalf("want a process at %s, got %v", endpoint, slices.Sorted(maps.Keys(ours)))
				}
				got = append(got, paddleDifferences(theirs[endpoint], ours[endpoint])...)
			}
			slices.Sort(got)
			if got, want := slices.Compact(got), slices.Sorted(strings.FieldsSeq(test.differences)); !slices.Equal(got, want) {
				t.Errorf("want the differences %v, got %v", want, got)
			}
		})
	}
}
