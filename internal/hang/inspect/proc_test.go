package inspect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/sys/kernelfs"
)

func TestAFieldAfterManyGroupsIsRead(t *testing.T) {
	file := filepath.Join(t.TempDir(), "status")
	status := "Groups:\t" + strings.Repeat("1234567890 ", 500) + "\nNSpid:\t4100\t7\n"
	if err := os.WriteFile(file, []byte(status), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := lastNumber(kernelfs.Read(file), "NSpid"); got != 7 {
		t.Errorf("got NSpid %d, want 7", got)
	}
}
