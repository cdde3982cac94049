package printers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
)

// JSON writes a value as indented JSON.
func JSON(w io.Writer, value any) error { return writeJSON(w, value, "  ") }

// JSONLine writes a value as one line of JSON.
func JSONLine(w io.Writer, value any) error { return writeJSON(w, value, "") }

func writeJSON(w io.Writer, value any, indent string) error {
	text, err := marshal(value, indent)
	if err != nil {
		return err
	}
	_, err = w.Write(escapeUnsafe(text, jsonEscape))
	return err
}

// YAML writes a value with the field names and the order of its JSON.
func YAML(w io.Writer, value any) error {
	text, err := marshal(value, "")
	if err != nil {
		return err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(escapeUnsafe(text, yamlEscape), &root); err != nil {
		return err
	}
	toBlockStyle(&root)

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&root); err != nil {
		return err
	}
	_, err = w.Write(escapeUnsafe(out.Bytes(), yamlEscape))
	return err
}

var (
	plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._/-]*$`)
	// oldBoolean is what YAML 1.1, which kubectl reads, takes for true or false.
	oldBoolean = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off)$`)
)

// toBlockStyle leaves JSON's double quotes on every string but a plain word, since escapes work only inside them.
func toBlockStyle(node *yaml.Node) {
	if node.Kind != yaml.ScalarNode || plainWord.MatchString(node.Value) && !oldBoolean.MatchString(node.Value) {
		node.Style = 0
	}
	for _, child := range node.Content {
		toBlockStyle(child)
	}
}

func marshal(value any, indent string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// escapeUnsafe escapes what the encoders let through, such as U+009B, which starts a terminal command as ESC [ does.
func escapeUnsafe(text []byte, escape func(rune) string) []byte {
	var out bytes.Buffer
	for _, r := range string(text) {
		if r != '\n' && unsafe(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes()
}

func jsonEscape(r rune) string {
	var out strings.Builder
	for _, unit := range utf16.Encode([]rune{r}) {
		fmt.Fprintf(&out, `\u%04x`, unit)
	}
	return out.String()
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08x`, r) }
