package script

// Just enough of the shell's grammar to see which programs a script runs.

import (
	"path/filepath"
	"slices"
	"strings"
)

// wrappers run the command that follows their own options.
var wrappers = []string{
	"env", "exec", "time", "nice", "nohup", "timeout", "stdbuf", "numactl", "taskset", "nsys", "rankshim",
	"conda", "mamba", "micromamba", "uv", "pixi", "poetry", "pdm", "apptainer", "singularity", "enroot", "shifter",
}

// namingOptions are wrappers' options whose value is a name, as in conda run -n deepspeed.
var namingOptions = []string{"-n", "--name", "-p", "--prefix", "--with", "--extra", "--group", "--environment", "--framework", "--launcher"}

// Programs returns the positions of the words that may name a program: the first, and after
// a wrapper each up to the first interpreter or script.
func Programs(command []string) (positions []int) {
	for i, word := range command {
		if i > 0 && (strings.HasPrefix(word, "-") || strings.Contains(word, "=") || slices.Contains(namingOptions, command[i-1])) {
			continue
		}
		positions = append(positions, i)
		wrapped := slices.Contains(wrappers, filepath.Base(command[0])) || strings.HasSuffix(command[0], ".sh")
		if !wrapped || IsPython(word) || isShell(word) || strings.HasSuffix(word, ".py") {
			break
		}
	}
	return positions
}

// IsPython is true of python, python3.12 and the like.
func IsPython(program string) bool {
	return strings.TrimRight(filepath.Base(program), "0123456789.t") == "python"
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh"}, filepath.Base(program))
}

// Module returns what follows -m in a command that starts with Python, or "".
func Module(command []string) string {
	for i := 1; i+1 < len(command) && strings.HasPrefix(command[i], "-"); i++ {
		if command[i] == "-m" {
			return command[i+1]
		}
	}
	return ""
}

func withoutComments(text string) string {
	var code strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") {
			line, _, _ = strings.Cut(line, " #")
			code.WriteString(line + "\n")
		}
	}
	return code.String()
}

// simpleCommands splits a script, and drops what comes before each command's program.
func simpleCommands(text string) (commands [][]string) {
	for _, part := range splitCommands(strings.ReplaceAll(text, "\\\n", " ")) {
		words := strings.Fields(part)
		for len(words) > 0 && precedesProgram(words[0]) {
			// A command that is kept in a variable, as in LAUNCHER="torchrun ...".
			if _, value, _ := strings.Cut(words[0], `="`); value != "" && !strings.Contains(value, `"`) {
				words[0] = value
				break
			}
			words = words[1:]
		}
		for i, word := range words {
			words[i] = strings.Trim(word, `"'`)
		}
		if len(words) > 0 {
			commands = append(commands, words)
		}
	}
	return commands
}

// splitCommands cuts at line ends, and outside quotes at ; & and |.
func splitCommands(text string) (parts []string) {
	var quote rune
	start := 0
	for i, r := range text {
		switch {
		case r == quote || r == '\n':
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		}
		if r == '\n' || quote == 0 && strings.ContainsRune(";&|", r) {
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

func precedesProgram(word string) bool {
	return strings.Contains(word, "=") || slices.Contains([]string{"if", "then", "else", "elif", "do", "export", "!", "{", "("}, word)
}
