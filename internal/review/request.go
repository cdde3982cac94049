// Package review reads the request in an AdmissionReview without decoding its objects.
//
// Decoding the envelope with encoding/json would scan both objects twice and copy them, which alone takes several times
// as long as receiving them.
package review

import (
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

// Request is the part of an admission request that the guard uses. Its documents point into the review's text.
type Request struct {
	UID                   string
	Group, Kind, Resource string
	Subresource           string
	Operation             admissionv1.Operation
	User                  string
	Groups                []string
	DryRun                bool
	// AlreadyStored marks a write that etcd has stored already, so that no verdict can change it. Parse never sets it.
	AlreadyStored bool
	// FieldManager is the name that the writer gave for managedFields, if it gave one.
	FieldManager string
	// Stored is nil for a create, and Incoming for a delete.
	Stored, Incoming *dedupe.Document
}

// maxGroups bounds the memory that a review's list of groups can claim.
const maxGroups = 4096

// Parse reads a whole AdmissionReview.
func Parse(body []byte) (*Request, error) {
	body = rawjson.TrimSpace(body)
	if !rawjson.IsObject(body) {
		return nil, errors.New("not an AdmissionReview: not a JSON object")
	}
	var request Request
	length, err := request.readReview(body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("not an AdmissionReview: %w", err)
	case length != len(body):
		return nil, errors.New("not an AdmissionReview: text follows the JSON object")
	case request.UID == "":
		return nil, errors.New("not an AdmissionReview: there is no request.uid")
	}
	return &request, nil
}

// UID returns the request's UID from the start of a review, or an empty string. The API server sends the UID first, and
// ignores an answer that does not repeat it.
func UID(start []byte) string {
	var request Request
	_, _ = request.readReview(rawjson.TrimSpace(start)) // The text is expected to be cut short or broken.
	return request.UID
}

func (r *Request) readReview(data []byte) (int, error) {
	return rawjson.Walk(data, func(key, rest []byte) (int, error) {
		if string(key) != "request" {
			return rawjson.Skip(rest)
		}
		*r = (Request{})
		if !rawjson.IsObject(rest) {
			return rawjson.Skip(rest)
		}
		return rawjson.Walk(rest, r.readField)
	})
}

func (r *Request) readField(key, rest []byte) (int, error) {
	switch string(key) {
	case "object":
		return readDocument(&r.Incoming, rest, r.Stored)
	case "oldObject":
		return readDocument(&r.Stored, rest, r.Incoming)
	}

	length, err := rawjson.Skip(rest)
	value := rest[:length]
	switch string(key) {
	case "uid":
		r.UID = rawjson.Name(value)
	case "kind":
		r.Group, r.Kind = rawjson.Name(rawjson.Get(value, "group")), rawjson.Name(rawjson.Get(value, "kind"))
	case "resource":
		r.Resource = rawjson.Name(rawjson.Get(value, "resource"))
	case "subResource":
		r.Subresource = rawjson.Name(value)
	case "operation":
		r.Operation = admissionv1.Operation(rawjson.Name(value))
	case "options":
		r.FieldManager = rawjson.Name(rawjson.Get(value, "fieldManager"))
	case "dryRun":
		r.DryRun = string(value) == "true"
	case "userInfo":
		r.User, r.Groups = rawjson.Name(rawjson.Get(value, "username")), nil
		for key, group := range rawjson.All(rawjson.Get(value, "groups")) {
			if key != nil || len(r.Groups) == maxGroups {
				break
			}
			r.Groups = append(r.Groups, rawjson.Name(group))
		}
	}
	return length, err
}

func readDocument(into **dedupe.Document, rest []byte, like *dedupe.Document) (int, error) {
	if rawjson.IsAbsent(rest) {
		*into = nil
		return rawjson.Skip(rest)
	}
	doc, err := dedupe.Read(rest, like)
	*into = doc
	return doc.Len(), err
}
