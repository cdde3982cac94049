package tracefile

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bundleguard/bundleguard/internal/config"
	"github.com/bundleguard/bundleguard/internal/review"
)

// Writer writes a trace in which filler stands for the values. It keeps its first error for Close.
type Writer struct {
	file    *os.File
	packer  *gzip.Writer
	out     *bufio.Writer
	filler  *filler
	reviews int
	err     error
}

// Create starts a trace, gzipped if its name ends in .gz.
func Create(name string) (*Writer, error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot start the trace: %w; name a new file with --record", err)
	}
	w, to := &Writer{file: file, filler: newFiller()}, io.Writer(file)
	if strings.HasSuffix(name, ".gz") {
		w.packer = gzip.NewWriter(file)
		to = w.packer
	}
	w.out = bufio.NewWriter(to)
	return w, nil
}

// Write adds a create or an update, given the text of its documents.
func (w *Writer) Write(at time.Time, request *review.Request, storedJSON, incomingJSON []byte) {
	kind := config.Defaults().Kinds.Get(request.Group, request.Kind)
	stored, errStored := w.filler.object(kind, storedJSON)
	incoming, errIncoming := w.filler.object(kind, incomingJSON)
	w.add(at, errors.Join(errStored, errIncoming), &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Group: request.Group, Kind: request.Kind}, SubResource: request.Subresource,
		Operation: request.Operation,
		Resource:  metav1.GroupVersionResource{Group: request.Group, Resource: request.Resource},
		UserInfo:  authenticationv1.UserInfo{Username: request.User}, Object: runtime.RawExtension{Raw: incoming},
		OldObject: runtime.RawExtension{Raw: stored},
	})
}

// Delete adds a delete, with no more of the object than its names.
func (w *Writer) Delete(at time.Time, kind schema.GroupKind, namespace, name string) {
	names, err := json.Marshal(
		metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	w.add(at, err, &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Group: kind.Group, Kind: kind.Kind}, Operation: admissionv1.Delete,
		OldObject: runtime.RawExtension{Raw: names},
	})
}

func (w *Writer) add(at time.Time, problem error, request *admissionv1.AdmissionRequest) {
	w.err = cmp.Or(w.err, problem)
	if w.err != nil {
		return
	}
	w.reviews++
	request.UID = types.UID(strconv.Itoa(w.reviews))
	w.err = json.NewEncoder(w.out).Encode(struct {
		Time   time.Time                   `json:"time"`
		Review admissionv1.AdmissionReview `json:"review"`
	}{at.UTC(), admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request:  request,
	}})
}

// Close ends the trace, and returns how many reviews it holds. It removes the file if there are none.
func (w *Writer) Close() (reviews int, err error) {
	w.err = cmp.Or(w.err, w.out.Flush())
	if w.packer != nil {
		w.err = cmp.Or(w.err, w.packer.Close())
	}
	w.err = errors.Join(w.err, w.file.Close())
	if w.reviews == 0 && w.err == nil {
		w.err = os.Remove(w.file.Name())
	}
	return w.reviews, w.err
}
