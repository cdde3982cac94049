// Package manifest reads Kubernetes objects from YAML or JSON as kubectl and Fleet print them.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/bundleguard/bundleguard/internal/input"
)

const (
	// MaxBytes is the limit with which to open a file: some 90 Bundles of the largest size, or thousands of usual ones.
	MaxBytes = 128 << 20
	// maxAliased is how much a file's YAML aliases may add to that.
	maxAliased = 16 << 20
)

// ErrEmpty is wrapped by the error for a file with nothing in it.
var ErrEmpty = errors.New("empty")

// Read returns a file's objects, with lists unpacked. Its errors give a line and never quote the file, which can hold
// secrets.
func Read(file *input.File) ([]*unstructured.Unstructured, error) {
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, file.Broken(err)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%s is %w", file.Name, ErrEmpty)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))

	var objects []*unstructured.Unstructured
	parser := &Parser{MaxAliased: maxAliased}
	for _, doc := range split(text) {
		values, err := doc.decode(parser)
		for _, value := range values {
			if err == nil {
				objects, err = doc.appendObjects(objects, value, "", "")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; expected the output of `fleet apply -o -` or `kubectl get -o yaml`",
				file.Name, err)
		}
	}
	return objects, nil
}

// decode reads a run of JSON values, or else one YAML document.
func (d document) decode(parser *Parser) ([]any, error) {
	values, jsonErr := d.decodeJSON()
	if jsonErr == nil {
		return values, nil
	}
	var asJSON []byte
	_, err := parser.Parse(d.text)
	if errors.Is(err, ErrAliases) {
		return nil, err
	}
	if err == nil {
		asJSON, err = yaml.YAMLToJSONStrict(d.text)
	}
	if start := bytes.TrimSpace(d.text); bytes.HasPrefix(start, []byte("{")) && (err != nil || len(values) > 0) {
		return nil, jsonErr // The YAML reader would stop, content, after the first of several values.
	}
	if err != nil {
		return nil, d.yamlError(err)
	}
	var value any
	err = utiljson.Unmarshal(asJSON, &value)
	return []any{value}, err
}

func (d document) decodeJSON() ([]any, error) {
	var values []any
	for decoder := json.NewDecoder(bytes.NewReader(d.text)); ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at := min(int(syntax.Offset), len(d.text))
			return values, fmt.Errorf("line %d is not valid JSON", d.line+bytes.Count(d.text[:at], []byte("\n")))
		}
		var value any
		if err != nil || utiljson.Unmarshal(raw, &value) != nil {
			return values, fmt.Errorf("the JSON that starts on line %d is cut short or broken", d.line)
		}
		values = append(values, value)
	}
}

var (
	yamlLine = regexp.MustCompile(`line (\d+): `)
	// yamlSyntax matches the parser's fixed phrases. Its other messages quote keys and values.
	yamlSyntax = regexp.MustCompile(`^yaml: line \d+: ((?:did not find|could not find|found|mapping|block) [a-z ,` +
		`:'<>\]}-]+)$`)
)

func (d document) yamlError(err error) error {
	line := yamlLine.FindStringSubmatch(err.Error())
	if line == nil {
		return fmt.Errorf("the document that starts on line %d is not valid YAML", d.line)
	}
	n, _ := strconv.Atoi(line[1])
	if strings.Contains(err.Error(), "already set in map") {
		return fmt.Errorf("line %d repeats a key", d.line+n-1)
	}
	if phrase := yamlSyntax.FindStringSubmatch(err.Error()); phrase != nil {
		return fmt.Errorf("line %d is not valid YAML (%s)", d.line+n-1, phrase[1])
	}
	return fmt.Errorf("line %d is not valid YAML", d.line+n-1)
}

// appendObjects takes the type that a list such as BundleList implies, for items that have none.
func (d document) appendObjects(
	objects []*unstructured.Unstructured,
	value any,
	apiVersion, kind string,
) ([]*unstructured.Unstructured, error) {
	switch value := value.(type) {
	case nil:
		return objects, nil
	case []any:
		for _, item := range value {
			var err error
			objects, err = d.appendObjects(objects, item, apiVersion, kind)
			if err != nil {
				return nil, err
			}
		}
		return objects, nil
	case map[string]any:
		object := &unstructured.Unstructured{Object: value}
		if object.GetKind() == "" && kind != "" {
			object.SetAPIVersion(apiVersion)
			object.SetKind(kind)
		}
		if itemKind, isList := strings.CutSuffix(object.GetKind(), "List"); isList {
			return d.appendObjects(objects, value["items"], object.GetAPIVersion(), itemKind)
		}
		if object.GetKind() != "" && object.GetAPIVersion() != "" {
			return append(objects, object), nil
		}
	}
	return nil, fmt.Errorf("the document that starts on line %d is not a Kubernetes object, "+
		"since it lacks apiVersion or kind", d.line)
}
