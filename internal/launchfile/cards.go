// selected_gpus holds the host's own card numbers, while Paddle counts within
// the visible list: with 4,5,6,7 visible, card 6 is 2. A list of UUIDs has no
// card numbers, so there a selected card can only mean a position.

package launchfile

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rankshim/rankshim/internal/config"
)

// selectedCards reads "0,1", 0 or [0, 1].
func selectedCards(f field) ([]int, error) {
	var cards []int
	for _, item := range f.items() {
		text := item.node.Value
		if !item.is(yaml.ScalarNode) {
			text = config.Text(item.node)
		}
		for entry := range strings.SplitSeq(text, ",") {
			card, err := strconv.Atoi(strings.TrimSpace(entry))
			if err != nil || card < 0 {
				return nil, f.errorf(`has %.80q; give card numbers, such as "0,1"`, text)
			} else if slices.Contains(cards, card) {
				return nil, f.errorf("has card %d twice; name each card once", card)
			}
			cards = append(cards, card)
		}
	}
	return cards, nil
}

// positions finds cards in the visible list. With none selected, it is the first.
func positions(f field, cards []int, visible []string) ([]int, error) {
	if len(visible) == 0 {
		return nil, f.errorf("needs a GPU, but none is visible; ask for one (--gpus-per-node), or set device: cpu")
	} else if cards == nil {
		return []int{0}, nil
	}
	numbered := !slices.ContainsFunc(visible, func(entry string) bool {
		_, err := strconv.Atoi(entry)
		return err != nil
	})
	found := make([]int, len(cards))
	for i, card := range cards {
		if numbered {
			if found[i] = slices.Index(visible, strconv.Itoa(card)); found[i] < 0 {
				return nil, f.errorf("has card %d, which is not visible; select from %s", card, strings.Join(visible, ","))
			}
		} else if found[i] = card; card >= len(visible) {
			return nil, f.errorf("has card %d, which is not visible; select from 0 to %d", card, len(visible)-1)
		}
	}
	return found, nil
}

// joinCards spells cards as PaddleRec does, whose default is "0".
func joinCards(cards []int) string {
	if cards == nil {
		return "0"
	}
	entries := make([]string, len(cards))
	for i, card := range cards {
		entries[i] = strconv.Itoa(card)
	}
	return strings.Join(entries, ",")
}
