// Which format a file is in. Its name decides where it can. What cannot be read
// is refused by its format's name, which says more than a YAML parser's complaint.

package config

import (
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

// parseAs returns a nil root for an empty file. It fails with a lineError.
func parseAs(text, extension string) (*yaml.Node, format, error) {
	if extension == ".toml" {
		root, err := parseTOML(text)
		if err != nil && !startsWithAssignment(text) { // JSON or YAML under that name
			if other, f, err := parseAs(text, ""); err == nil && other != nil {
				return other, f, nil
			}
		}
		return root, formatTOML, err
	}
	root, f, err := parseJSONOrYAML(text, extension)
	if err == nil && root != nil && root.Kind != yaml.MappingNode {
		err = errorAt(root.Line, "the top level is not a map; write keys and their values in YAML, JSON or TOML")
	}
	if err != nil {
		if refusal := otherFormat(text, extension); refusal != "" {
			err = errorAt(1, refusal)
		}
	}
	return root, f, err
}

func parseJSONOrYAML(text, extension string) (*yaml.Node, format, error) {
	if extension != ".yaml" && extension != ".yml" {
		if root, err := parseJSON(text); err == nil || extension == ".json" {
			return root, formatJSON, err
		}
	}
	root, err := parseYAML(text)
	return root, formatYAML, err
}

// otherFormat says what a file is that is neither JSON nor YAML, if that can be told.
func otherFormat(text, extension string) string {
	name := map[string]string{
		".py": "Python", ".gin": "Gin", ".jsonnet": "Jsonnet", ".libsonnet": "Jsonnet", ".hocon": "HOCON", ".ini": "INI",
		".sh": "a shell script", ".env": "a shell script", ".pbtxt": "Protocol Buffers text", ".prototxt": "Protocol Buffers text",
	}[extension]
	_, notTOML := parseTOML(text)
	switch first := firstStatement(text); {
	case name != "":
	case notTOML == nil && first != "":
		return "this is TOML; give the file a name that ends in .toml"
	case strings.HasPrefix(first, "<") && strings.HasSuffix(first, ">"):
		name = "XML or HTML"
	case strings.HasPrefix(first, "import ") || strings.HasPrefix(first, "from ") && strings.Contains(first, " import "):
		name = "Python"
	case strings.HasPrefix(first, "[") && startsWithAssignment(text) && strings.Contains(text, "="):
		name = "INI"
	default:
		return ""
	}
	return "this is " + name + ", and rankshim reads YAML, JSON and TOML; convert it, or give it to the trainer as an argument"
}

func firstStatement(text string) string {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' {
			return line
		}
	}
	return ""
}

// startsWithAssignment finds "key =" or "[section]".
func startsWithAssignment(text string) bool {
	return regexp.MustCompile(`^([\w."'-]+\s*=|\[+[A-Za-z_][\w. -]*\])`).MatchString(firstStatement(text))
}

// hydraHeader returns the leading "# @package" lines, which tell Hydra where the
// file's keys belong. As in Hydra, any other line but a blank one ends them.
func hydraHeader(text string) (header string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if comment, ok := strings.CutPrefix(line, "#"); ok && strings.HasPrefix(strings.TrimSpace(comment), "@") {
			header += line + "\n"
		} else if line != "" {
			break
		}
	}
	return header
}
