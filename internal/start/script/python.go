package script

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// Python is source code without its comments and docstrings.
type Python string

func codeOf(source string) Python {
	var code strings.Builder
	for i, part := range strings.Split(strings.ReplaceAll(source, "'''", `"""`), `"""`) {
		if i%2 == 1 {
			continue
		}
		for line := range strings.Lines(part) {
			line, _, _ = strings.Cut(strings.TrimPrefix(line, "\ufeff"), "#")
			code.WriteString(strings.TrimRight(line, "\r\n") + "\n")
		}
	}
	return Python(code.String())
}

// Has is true if the code holds one of the texts.
func (p Python) Has(texts ...string) bool { return words.ContainsAny(string(p), texts...) }

// An imported is one module of an import statement.
type imported struct {
	module string
	names  []string // after from, which may be modules too
	always bool     // the statement is in no function, if or try
}

// imports reads "import os, lightning as L" and "from lightning.pytorch import Trainer".
func (p Python) imports() (all []imported) {
	firstWords := func(list string) (names []string) {
		for item := range strings.SplitSeq(list, ",") {
			name, _, _ := strings.Cut(strings.Trim(item, " \t()\\"), " ")
			names = append(names, name)
		}
		return names
	}
	for line := range strings.Lines(string(p)) {
		always := line[0] != ' ' && line[0] != '\t'
		for statement := range strings.SplitSeq(line, ";") {
			switch keyword, rest, _ := strings.Cut(strings.TrimSpace(statement), " "); keyword {
			case "from":
				module, names, _ := strings.Cut(rest, " import")
				all = append(all, imported{strings.TrimSpace(module), firstWords(names), always})
			case "import":
				for _, module := range firstWords(rest) {
					all = append(all, imported{module: module, always: always})
				}
			}
		}
	}
	return all
}

func (i imported) isOf(packages []string) bool {
	top, _, _ := strings.Cut(i.module, ".")
	return slices.Contains(packages, top)
}

// Imports is true if the code may import one of the packages.
func (p Python) Imports(packages ...string) bool {
	return slices.ContainsFunc(p.imports(), func(i imported) bool { return i.isOf(packages) })
}

// ImportsModule is true if the code may import a module of a package, such as "hetu.launcher".
func (p Python) ImportsModule(module string) bool {
	return slices.ContainsFunc(p.imports(), func(i imported) bool {
		name, below := strings.CutPrefix(module, i.module+".")
		return i.module == module || below && slices.Contains(i.names, name)
	})
}

// AlwaysImports is true if the code imports one of the packages at its top level.
func (p Python) AlwaysImports(packages ...string) bool {
	return slices.ContainsFunc(p.imports(), func(i imported) bool { return i.always && i.isOf(packages) })
}

// maxModules bounds the files that Imported reads.
const maxModules = 64

// Imported returns the code of the project's own modules that the Python script imports. It looks
// beside the script and in the working directory. That is too costly for every rank of a large job.
func (s Scripts) Imported(read Reader) (code Python) {
	var paths []string
	for _, i := range s.Python.imports() {
		module := strings.ReplaceAll(strings.TrimLeft(i.module, "."), ".", "/")
		for _, folder := range []string{filepath.Dir(s.main), "."} {
			paths = append(paths, filepath.Join(folder, module+".py"), filepath.Join(folder, module, "__init__.py"))
			for _, name := range i.names {
				paths = append(paths, filepath.Join(folder, module, name+".py"))
			}
		}
	}
	slices.Sort(paths)
	found := 0
	for _, path := range slices.Compact(paths) {
		if text := read(path); text != "" {
			code += codeOf(text)
			found++
			if found == maxModules {
				break
			}
		}
	}
	return code
}
