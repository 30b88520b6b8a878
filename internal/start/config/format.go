// Which format a file is in. Its name decides where it can. What cannot be read
// is refused by its format's name, which says more than a YAML parser's complaint.

package config

import (
	"errors"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

type format int

const (
	formatYAML format = iota
	formatJSON
	formatTOML
)

// parseAs leaves the tree nil for an empty file. It fails with a lineError.
func (d *document) parseAs(extension string) error {
	if extension == ".toml" {
		err := d.parseTOML()
		if err != nil && !startsWithAssignment(d.text) && d.parseAs("") == nil && d.tree != nil { // JSON or YAML under that name
			return nil
		}
		return err
	}
	err := d.parseJSONOrYAML(extension)
	if err == nil && d.tree != nil && d.tree.Kind != yaml.MappingNode {
		err = &lineError{d.tree.Line, errNotAMap}
	}
	if name := otherFormats[extension]; err != nil && name != "" {
		return errorAt(1, "this is "+name+", and rankshim reads YAML, JSON and TOML; convert it, or give it to the trainer as an argument")
	}
	return err
}

var errNotAMap = errors.New("the top level is not a map; " +
	"write keys and their values in YAML or JSON, or in TOML under a name that ends in .toml")

func (d *document) parseJSONOrYAML(extension string) error {
	if extension != ".yaml" && extension != ".yml" {
		if err := d.parseJSON(); err == nil || extension == ".json" {
			return err
		}
	}
	return d.parseYAML()
}

// otherFormats are those that trainers use, and that rankshim does not read.
var otherFormats = map[string]string{
	".py": "Python", ".gin": "Gin", ".jsonnet": "Jsonnet", ".libsonnet": "Jsonnet", ".hocon": "HOCON", ".ini": "INI", ".xml": "XML",
	".sh": "a shell script", ".env": "a shell script", ".pbtxt": "Protocol Buffers text", ".prototxt": "Protocol Buffers text",
}

func firstStatement(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' && line[0] != ';' {
			return line
		}
	}
	return ""
}

// startsWithAssignment finds "key =" or "[section]".
func startsWithAssignment(text string) bool {
	return regexp.MustCompile(`^([\w."'-]+\s*=|\[+[A-Za-z_][\w. -]*\])`).MatchString(firstStatement(text))
}
