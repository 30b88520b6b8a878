// selected_gpus holds the host's own device numbers, while Paddle counts within
// the visible list: with 4,5,6,7 visible, device 6 is 2. A list of UUIDs has no
// device numbers, so there a selected device can only mean a position.

package launchfile

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/start/config"
)

// selectedDevices reads "0,1", 0 or [0, 1].
func selectedDevices(f field) []int {
	var devices []int
	for _, item := range f.items() {
		text := item.node.Value
		if !item.is(yaml.ScalarNode) {
			text = config.Text(item.node)
		}
		for entry := range strings.SplitSeq(text, ",") {
			device, err := strconv.Atoi(strings.TrimSpace(entry))
			if err != nil || device < 0 {
				f.reject(`has %.80q; give device numbers, such as "0,1"`, text)
			} else if slices.Contains(devices, device) {
				f.reject("has device %d twice; name each device once", device)
			}
			devices = append(devices, device)
		}
	}
	return devices
}

// positions finds devices in the visible list. With none selected, it is the first.
func positions(f field, devices []int, visible []string) []int {
	if len(visible) == 0 {
		f.reject("needs a GPU, but none is visible; ask for one (--gpus-per-node), or set device: cpu")
	} else if devices == nil {
		return []int{0}
	}
	numbered := !slices.ContainsFunc(visible, func(entry string) bool {
		_, err := strconv.Atoi(entry)
		return err != nil
	})
	found := make([]int, len(devices))
	for i, device := range devices {
		if numbered {
			found[i] = slices.Index(visible, strconv.Itoa(device))
			if found[i] < 0 {
				f.reject("has device %d, which is not visible; select from %s", device, strings.Join(visible, ","))
			}
		} else if device >= len(visible) {
			f.reject("has device %d, which is not visible; select from 0 to %d", device, len(visible)-1)
		} else {
			found[i] = device
		}
	}
	return found
}

// joinDevices spells devices as PaddleRec does, whose default is "0".
func joinDevices(devices []int) string {
	if devices == nil {
		return "0"
	}
	entries := make([]string, len(devices))
	for i, device := range devices {
		entries[i] = strconv.Itoa(device)
	}
	return strings.Join(entries, ",")
}
