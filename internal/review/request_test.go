package review

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bundleguard/bundleguard/dedupe"
	"github.com/bundleguard/bundleguard/internal/rawjson"
)

const whole = `{"kind":"AdmissionReview","request":{"uid":"u","kind":{"group":"g","kind":"K"},"subResource":"status",` +
	`"operation":"UPDATE",` +
	`"userInfo":{"username":"w","groups":["a","b"]},"object":{"spec":{"n":2}},"oldObject":{"spec":{"n":1}},` +
	`"dryRun":true}}`

func TestParseReadsEveryField(t *testing.T) {
	r, err := Parse([]byte(" " + whole + "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	got := []string{r.UID, r.Group, r.Kind, r.Subresource, string(r.Operation), r.User, strings.Join(r.Groups, "+"),
		string(r.Stored.Field("spec")), string(r.Incoming.Field("spec"))}
	if want := []string{
		"u",
		"g",
		"K",
		"status",
		"UPDATE",
		"w",
		"a+b",
		`{"n":1}`,
		`{"n":2}`,
	}; !slices.Equal(got, want) ||
		!r.DryRun {
		t.Errorf("got %q, dry run %t", got, r.DryRun)
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	for body, want := range map[string]string{
		``:                                    "not a JSON object",
		`<html>`:                              "not a JSON object",
		`{}`:                                  "there is no request.uid",
		`{"request":null}`:                    "there is no request.uid",
		whole[:100]:                           "JSON is cut short",
		whole + whole:                         "text follows the JSON object",
		`{"request":{"uid":"u","object":[]}}`: "not a JSON object",
		`{"request":{"object":{"a":` + strings.Repeat("[", 5000): "JSON is nested more than 1000 deep",
	} {
		if _, err := Parse([]byte(body)); err == nil || err.Error() != "not an AdmissionReview: "+want {
			t.Errorf("%.40q: %v", body, err)
		}
	}
}

func TestUIDIsFoundInAReviewCutShort(t *testing.T) {
	for length := strings.Index(whole, `,"kind":{`); length <= len(whole); length++ {
		if got := UID([]byte(whole[:length])); got != "u" {
			t.Fatalf("%s: %q", whole[:length], got)
		}
	}
}

// fields decodes with encoding/json. A map, unlike a struct, matches keys exactly, as the API server's decoder does.
func fields(text []byte) (object map[string]json.RawMessage) {
	_ = json.Unmarshal(text, &object) // Anything but an object has no fields.
	return object
}

func name(text []byte) (s string) {
	_ = json.Unmarshal(text, &s) // Anything but a string is empty.
	return s[:min(len(s), 512)]
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		whole, whole[:150], `{"request":{"uid":"a"},"request":{"uid":"b","object":null}}`,
		`{"re\u0071uest":{"uid":"\ud83d","uid":"x\"y","oldObject":{"a":1e999},"object":{"a":1e999,"a":2}}}`,
		"{\"request\":{\"uid\":\"\xff\",\"userInfo\":{\"groups\":[1,\"\xc3\"]}}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := Parse(body)
		if err == nil && UID(body) != got.UID {
			t.Fatalf("UID finds %q, Parse %q", UID(body), got.UID)
		}
		if !json.Valid(body) || errors.Is(err, rawjson.ErrTooDeep) {
			return
		}
		want := fields(fields(body)["request"])
		if err != nil {
			// An object of the wrong type is refused even where a duplicate key replaces it.
			if name(want["uid"]) != "" && !strings.HasSuffix(err.Error(), "not a JSON object") {
				t.Fatalf("%q: %v", body, err)
			}
			return
		}

		kind, user := fields(want["kind"]), fields(want["userInfo"])
		gotNames := []string{got.UID, got.Group, got.Kind, got.Subresource, string(got.Operation), got.User}
		var wantNames []string
		for _, text := range [][]byte{
			want["uid"], kind["group"], kind["kind"], want["subResource"], want["operation"], user["username"],
		} {
			wantNames = append(wantNames, name(text))
		}
		var groups []json.RawMessage
		_ = json.Unmarshal(user["groups"], &groups) // Anything but an array has none.
		for _, group := range groups {
			wantNames = append(wantNames, name(group))
		}
		gotNames = append(
			gotNames,
			got.Groups...)
		if !slices.Equal(gotNames, wantNames) ||
			got.DryRun != (string(want["dryRun"]) == "true") {
			t.Fatalf("%q: got %q, want %q", body, gotNames, wantNames)
		}
		checkDocument(t, got.Incoming, want["object"])
		checkDocument(t, got.Stored, want["oldObject"])
	})
}

func checkDocument(t *testing.T, got *dedupe.Document, want []byte) {
	if (got == nil) != (fields(want) == nil) || got != nil && got.Len() != len(want) {
		t.Fatalf("read %d bytes of %q", got.Len(), want)
	}
	for key, value := range fields(want) {
		if !bytes.Equal(got.Field(key), value) {
			t.Fatalf("%q of %q is %q", key, want, got.Field(key))
		}
	}
}
