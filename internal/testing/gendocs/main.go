// Gendocs writes the man page and the shell completions into a directory. It
// makes them from `rankshim --help --verbose`, so that they cannot drift from the
// flags. Run it from the repository's root.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

type flag struct{ name, arg, help string }

var flagLine = regexp.MustCompile(`^  (--[a-z-]+) ?(\S*)  +(.+)$`)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs DIR")
	}
	cmd := exec.Command("go", "run", "./cmd/rankshim", "--help", "--verbose")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatal(err)
	}
	help := string(out)
	write := func(name, text string) error {
		return os.WriteFile(filepath.Join(os.Args[1], name), []byte(text), 0o644)
	}
	if err := errors.Join(write("rankshim.1", man(help)), write("rankshim.bash", bash(help)), write("_rankshim", zsh(help))); err != nil {
		log.Fatal(err)
	}
}

func flags(help string) (all []flag) {
	for line := range strings.SplitSeq(help, "\n") {
		if m := flagLine.FindStringSubmatch(line); m != nil {
			all = append(all, flag{m[1], m[2], m[3]})
		}
	}
	return all
}

// choices returns the words that a flag takes, where the help lists them.
func choices(help string, f flag) string {
	heading := map[string]string{"--launcher": "Launchers", "--framework": "Frameworks"}[f.name]
	if _, rest, found := strings.Cut(help, "\n"+heading+":\n  "); found {
		list, _, _ := strings.Cut(rest, "\n")
		return list
	} else if f.arg == "N|gpu" {
		return "gpu"
	}
	return ""
}

func man(help string) string {
	roff := strings.NewReplacer(`\`, `\e`, "-", `\-`).Replace
	usage, rest, _ := strings.Cut(strings.TrimPrefix(help, "Usage: "), "\n\n")
	text := ".TH RANKSHIM 1\n.SH NAME\nrankshim \\- start distributed training\n.SH SYNOPSIS\n" + roff(usage) + "\n.SH DESCRIPTION\n"
	for line := range strings.SplitSeq(rest, "\n") {
		switch m := flagLine.FindStringSubmatch(line); {
		case m != nil:
			text += fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(m[1]), roff(m[2]), roff(m[3]))
		case strings.HasSuffix(line, ":") && line[0] != ' ':
			text += ".SH " + strings.ToUpper(strings.TrimSuffix(line, ":")) + "\n"
		case strings.Contains(line, "rankshim -"): // an example
			text += roff(strings.TrimSpace(line)) + "\n.br\n"
		case line != "":
			text += roff(strings.TrimSpace(line)) + "\n"
		}
	}
	return text
}

func bash(help string) string {
	var names, valued []string
	cases := ""
	for _, f := range flags(help) {
		names = append(names, f.name)
		if f.arg != "" {
			valued = append(valued, f.name)
		}
		if list := choices(help, f); list != "" {
			cases += fmt.Sprintf("\t%s) words=%q ;;\n", f.name, list)
		}
	}
	return fmt.Sprintf(`# bash completion for rankshim
_rankshim() {
	local word=${COMP_WORDS[COMP_CWORD]} flag='' words='' i
	for ((i = 1; i < COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		=) flag=${COMP_WORDS[i - 1]} ;;
		%s) flag=${COMP_WORDS[i]} ;;
		--) ((i + 1 == COMP_CWORD)) || return; flag=command ;;
		-*) flag='' ;;
		*) [[ $flag ]] || return; flag='' ;; # past the command, only files
		esac
	done
	[[ $word == = ]] && word=''
	case $flag in
%s	command) words=$(compgen -c -- "$word") ;;
	'') if [[ $word == -* ]]; then words=%q; else words=$(compgen -c -- "$word"); fi ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _rankshim rankshim
`, strings.Join(valued, " | "), cases, strings.Join(names, " "))
}

func zsh(help string) string {
	escape := strings.NewReplacer("'", `'\''`, "[", `\[`, "]", `\]`, ":", `\:`).Replace
	text := "#compdef rankshim\n\n_arguments -S \\\n"
	for _, f := range flags(help) {
		action := map[string]string{"FILE": "_files", "DIR": "_files -/", "HOST": "_hosts"}[f.arg]
		if list := choices(help, f); list != "" {
			action = "(" + list + ")"
		}
		if f.arg == "" {
			text += fmt.Sprintf("\t'%s[%s]' \\\n", f.name, escape(f.help))
		} else {
			text += fmt.Sprintf("\t'*%s=[%s]:%s:%s' \\\n", f.name, escape(f.help), escape(f.arg), action)
		}
	}
	return text + "\t'*::command:_normal'\n"
}
