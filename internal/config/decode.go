package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// mayBeEmpty are the keys for which an empty text is a value: no quota given, and the core group.
var mayBeEmpty = []string{"etcd.quota", "kinds[].group"}

var errEmpty = errors.New("is empty; give it a value, or leave it out")

// decode reads the source strictly. An error names the line and the key, and says what may stand there.
func (s *source) decode() (*file, error) {
	var decoded file
	unknownKeys, err := strictjson.UnmarshalStrict(s.json, &decoded, strictjson.DisallowUnknownFields)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, s.explainType(wrongType)
	}
	if err != nil {
		return nil, err
	}
	for _, value := range s.values[1:] {
		switch {
		case len(unknownKeys) > 0 && value.goType() == nil:
			return nil, fmt.Errorf("line %d: unknown key %q; the keys here are %s",
				value.line, keyName(value.path.String()), keysOf(value.parent.goType()))
		case value.isEmptyString && !value.isItem() && !slices.Contains(mayBeEmpty, keyName(value.path.String())):
			return nil, fmt.Errorf("line %d: %s: %w", value.line, keyName(value.path.String()), errEmpty)
		}
	}
	return &decoded, errors.Join(unknownKeys...)
}

func (s *source) explainType(err *json.UnmarshalTypeError) error {
	// The decoder stopped inside the last value that starts before its offset.
	value := s.values[0]
	for _, later := range s.values {
		if int64(later.offset) < err.Offset {
			value = later
		}
	}
	var takes string
	switch kind := err.Type.Kind(); {
	case value.parent == nil:
		return fmt.Errorf("line %d: a config takes the keys %s", value.line, keysOf(err.Type))
	case kind == reflect.Struct && value.isItem():
		takes = "each entry takes the keys " + keysOf(err.Type)
	case kind == reflect.Struct:
		takes = "takes the keys " + keysOf(err.Type)
	case kind == reflect.Map:
		takes = "takes settings by namespace, such as fleet-local: {mode: warn}"
	case kind == reflect.Slice:
		takes = "takes a list"
	case value.isItem():
		takes = "takes a list of strings"
	default:
		takes = "takes a single value"
	}
	return fmt.Errorf("line %d: %s: %s", value.line, keyName(value.path.String()), takes)
}

// goType returns the type into which the value is decoded, or nil if its key is unknown.
func (v *sourceValue) goType() reflect.Type {
	if v.parent == nil {
		return reflect.TypeFor[file]()
	}
	switch outer := v.parent.goType(); outer.Kind() {
	case reflect.Struct:
		return fieldTypes(outer)[v.key]
	default:
		return outer.Elem()
	}
}

// fieldTypes returns the type of each key of a struct.
func fieldTypes(section reflect.Type) map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(section) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key != "" {
			types[key] = field.Type
		}
	}
	return types
}

func keysOf(section reflect.Type) string {
	return strings.Join(slices.Sorted(maps.Keys(fieldTypes(section))), ", ")
}
