package etcdfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Revision is one stored write. Its fields may be kept, but its methods work only during the visit that was given it.
type Revision struct {
	Key
	// Number is etcd's revision, which Kubernetes shows as the resourceVersion.
	Number int64
	// Size is that of the stored object, and zero for a delete.
	Size int
	// Create means that the key did not exist before, and Delete that it no longer does.
	Create, Delete bool

	value []byte
}

// The errors of Revision.JSON and Revision.Opaque.
var (
	ErrEncrypted   = errors.New("the object is encrypted")
	ErrUndecodable = errors.New("the value is not a Kubernetes object of a known encoding and kind")
)

// The API server starts a stored value with these, unless it is JSON.
var encryptedPrefix, protobufPrefix = []byte("k8s:enc:"), []byte("k8s\x00")

// Opaque returns ErrEncrypted or ErrUndecodable if the value's first bytes show that Revision.JSON would fail.
func (r Revision) Opaque() error {
	switch {
	case bytes.HasPrefix(r.value, encryptedPrefix):
		return ErrEncrypted
	case bytes.HasPrefix(r.value, protobufPrefix), bytes.HasPrefix(r.value, []byte("{")):
		return nil
	default:
		return ErrUndecodable
	}
}

// JSON returns the object, with its apiVersion, kind and managedFields, in memory of its own. etcd stores no
// resourceVersion, and nothing for a delete. The error is ErrEncrypted or ErrUndecodable.
func (r Revision) JSON() ([]byte, error) {
	if err := r.Opaque(); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(r.value, protobufPrefix) {
		length, err := rawjson.Skip(r.value)
		if err != nil {
			return nil, ErrUndecodable
		}
		return bytes.Clone(r.value[:length]), nil
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(r.value, nil, nil)
	if err != nil {
		return nil, ErrUndecodable
	}
	text, err := json.Marshal(object)
	if err != nil {
		return nil, ErrUndecodable
	}
	return text, nil
}

// parseRevision reads an entry of etcd's key bucket. Its key is two numbers of 8 bytes with _ between them, and a t
// after them for a delete. Its value is an mvccpb.KeyValue.
func parseRevision(key, value []byte) (_ Revision, ok bool) {
	const keyLength = 17
	const keyField, versionField, valueField = 1, 4, 5
	fields, ok := parseFields(value)
	if !ok || len(key) < keyLength || len(key) > keyLength+1 || key[8] != '_' {
		return Revision{}, false
	}
	return Revision{
		Key:    parseKey(string(fields[keyField].bytes)),
		Number: int64(binary.BigEndian.Uint64(key)),
		Size:   len(fields[valueField].bytes),
		Create: fields[versionField].number == 1,
		Delete: len(key) > keyLength,
		value:  fields[valueField].bytes,
	}, true
}

type field struct {
	number uint64
	bytes  []byte
}

// parseFields returns a protobuf message's first fields, by number, without copying them. etcd's generated types copy
// each object, which would read the whole file from disk.
func parseFields(message []byte) (fields [6]field, ok bool) {
	for len(message) > 0 {
		number, kind, tag := protowire.ConsumeTag(message)
		if tag < 0 {
			return fields, false
		}
		var found field
		length := -1
		switch kind {
		case protowire.VarintType:
			found.number, length = protowire.ConsumeVarint(message[tag:])
		case protowire.BytesType:
			found.bytes, length = protowire.ConsumeBytes(message[tag:])
		}
		if length < 0 {
			return fields, false
		}
		if int(number) < len(fields) {
			fields[number] = found
		}
		message = message[tag+length:]
	}
	return fields, true
}
