package config

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/bundleguard/bundleguard/internal/input"
)

// MaxBytes is the most that a config may hold, as for a ConfigMap. Its aliases may add as much again.
const MaxBytes = 1 << 20

// ConfigMapKey is where the guard's ConfigMap holds the config.
const ConfigMapKey = "config.yaml"

// Form is a kind of file that holds a config.
type Form string

// The forms.
const (
	Plain       Form = "config file"
	ChartValues Form = "chart values"
	ConfigMap   Form = "ConfigMap"
)

// otherValues are the chart's values that are no part of the config, and the headings that `helm get values` prints.
var otherValues = []string{
	"access", "affinity", "audit", "certificates", "clientAuth", "global", "hostNetwork", "image", "imagePullSecrets",
	"monitoring", "networkPolicy", "nodeSelector", "podAnnotations", "podLabels", "ports", "priorityClassName",
	"replicas", "resources", "tolerations", "webhook", "USER-SUPPLIED VALUES", "COMPUTED VALUES",
}

// Load reads a config in any Form, or with an empty name gives the defaults, and lays the overrides on top.
func Load(file string, overrides Overrides) (*Config, error) {
	if file == "" {
		return Parse(nil, overrides)
	}
	text, err := ReadFile(file, nil)
	if err != nil {
		return nil, err
	}
	config, _, err := ParseAnyForm(file, text, overrides)
	return config, err
}

// ReadFile returns the text of a config. The name - stands for stdin, unless that is nil.
func ReadFile(name string, stdin io.Reader) ([]byte, error) {
	if name == input.Stdin && stdin == nil {
		return nil, errors.New("cannot read the config from standard input: name a file")
	}
	text, err := input.ReadFile(name, stdin, MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config: %w", err)
	}
	return text, nil
}

// ParseFile is Parse for the text of a file, which an error names. An empty file is an error: a save that broke off
// leaves one behind, and the defaults would turn observe into enforce.
func ParseFile(file string, text []byte, overrides Overrides) (*Config, error) {
	if file != "" && IsBlank(text) {
		return nil, fmt.Errorf("config %s is empty; for the defaults, write {}", file)
	}
	config, err := Parse(text, overrides)
	return config, inFile(file, err)
}

// ParseAnyForm is ParseFile for a text that may also be the chart's values, or manifests with the guard's ConfigMap.
func ParseAnyForm(file string, text []byte, overrides Overrides) (*Config, Form, error) {
	documents, err := parseYAML(text)
	if err != nil {
		return nil, Plain, inFile(file, err)
	}
	isObject := func(document *yaml.Node) bool { return member(document, "kind") != nil }
	if slices.ContainsFunc(documents, isObject) {
		inner := findConfigMap(documents)
		if inner == nil {
			return nil, ConfigMap, inFile(file,
				errors.New("none of its objects is a ConfigMap with the key "+ConfigMapKey))
		}
		config, err := ParseFile(file+", in "+ConfigMapKey, []byte(inner.Value), overrides)
		return config, ConfigMap, err
	}
	form := Plain
	for _, document := range documents {
		before := len(document.Content)
		dropKeys(document, otherValues)
		if len(document.Content) < before {
			form = ChartValues
		}
	}
	config, err := parseDocuments(documents, overrides)
	return config, form, inFile(file, err)
}

// IsBlank reports whether text is nothing but white space and comments.
func IsBlank(text []byte) bool {
	documents, err := parseYAML(text)
	return err == nil && !slices.ContainsFunc(documents, func(document *yaml.Node) bool { return !isNull(document) })
}

func inFile(file string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("config %s: %w", file, err)
}

// findConfigMap returns the config's text in the first of the objects, or of their items, that holds one.
func findConfigMap(objects []*yaml.Node) *yaml.Node {
	for _, object := range objects {
		text, items := member(member(object, "data"), ConfigMapKey), member(object, "items")
		if text == nil && items != nil {
			text = findConfigMap(items.Content)
		}
		if text != nil && text.Kind == yaml.ScalarNode {
			return text
		}
	}
	return nil
}

// member returns the value of a mapping's key. It returns nil for any other node.
func member(node *yaml.Node, key string) *yaml.Node {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func dropKeys(node *yaml.Node, keys []string) {
	if node.Kind != yaml.MappingNode {
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if !slices.Contains(keys, pair[0].Value) {
			kept = append(kept, pair...)
		}
	}
	node.Content = kept
}
