// Package script reads what a command will run: its shell scripts, and its Python script. Nothing is
// evaluated, so what is found is only ever likely. It serves to see a launcher, a container or a
// framework that would otherwise leave each rank to train alone.
package script

import (
	"path/filepath"
	"slices"
	"strings"
)

// Scripts is what was found.
type Scripts struct {
	// Commands are the simple commands of shell scripts, and of the text after sh -c.
	Commands [][]string
	Shell    string // the text of those scripts, without comments
	Python   Python
	// Text is that of every file that was read, as it is.
	Text string

	main string // the first Python file
}

// A Reader returns the start of a file, or "" if it is not a plain file.
type Reader func(path string) string

// maxFiles bounds the reading, which every task pays for.
const maxFiles = 8

type search struct {
	Scripts
	read Reader
	seen []string
}

// Read follows a command, whose program is the given file.
func Read(command []string, program string, read Reader) Scripts {
	s := search{read: read}
	if len(command) > 0 && !IsPython(command[0]) && !isShell(command[0]) {
		s.file(program, false)
	}
	s.command(command)
	return s.Scripts
}

func (s *search) command(command []string) {
	for _, at := range Programs(command) {
		switch word, rest := command[at], command[at+1:]; {
		case isShell(word):
			s.shellArguments(rest)
		case IsPython(word) && Module(command[at:]) != "":
			path := strings.ReplaceAll(Module(command[at:]), ".", "/")
			s.file(path+".py", false)
			s.file(path+"/__main__.py", false)
		case strings.HasSuffix(word, ".sh") || strings.HasPrefix(word, "./") && !strings.HasSuffix(word, ".sif"):
			s.file(word, false)
		}
	}
	if at := slices.IndexFunc(command, func(word string) bool { return strings.HasSuffix(word, ".py") }); at >= 0 {
		s.file(command[at], false)
	}
}

func (s *search) shellArguments(args []string) {
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.HasSuffix(arg, "c") && i+1 < len(args): // -c, -lc
			s.shell(args[i+1])
			return
		case !strings.HasPrefix(arg, "-") && arg != "pipefail":
			s.file(arg, true)
			return
		}
	}
}

func (s *search) file(path string, forShell bool) {
	path = filepath.Clean(path)
	if len(s.seen) == maxFiles || slices.Contains(s.seen, path) {
		return
	}
	s.seen = append(s.seen, path)
	text := s.read(path)
	interpreter := ""
	if line, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(line, "#!") {
		interpreter = line
	}
	switch {
	case text == "":
	case strings.HasSuffix(path, ".py") || strings.Contains(interpreter, "python"):
		s.Text, s.Python = s.Text+text+"\n", s.Python+codeOf(text)
		if s.main == "" {
			s.main = path
		}
	case forShell || strings.HasSuffix(path, ".sh") || slices.ContainsFunc(strings.Fields(interpreter), isShell):
		s.Text += text + "\n"
		s.shell(text)
	}
}

func (s *search) shell(text string) {
	text = withoutComments(text)
	s.Shell += text
	for _, command := range simpleCommands(text) {
		s.Commands = append(s.Commands, command)
		s.command(command)
	}
}
