// Package webhook holds bundleguard's two admission handlers, for any HTTPS server to serve.
//
// They are plain http.Handlers. controller-runtime's admission.Webhook would decode each review in full, and would turn
// a panic or an unreadable review into a denial whatever the failure policy says. Here both let the write through.
package webhook

import (
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/review"
)

// Hooks are the mutating and the validating handler. Both must be registered with the API server, since Mutate judges
// writes to the status subresource and Validate all others. Sending a write to both does no harm.
//
// Send Validate the deletes of Bundles too. It always allows them, and needs them to tell that a Bundle may have moved.
type Hooks struct {
	Mutate, Validate http.Handler
}

// Wire is how bundleguard's own server joins the hooks to its engine, metrics and audit. Other programs use New or
// NewWithOptions.
func Wire(engine *admission.Engine, observer admission.Observer) Hooks {
	buffers := newBuffers()
	return Hooks{
		Mutate:   &handler{admission.Mutate, engine, observer, buffers},
		Validate: &handler{admission.Validate, engine, observer, buffers},
	}
}

type handler struct {
	hook     admission.Hook
	engine   *admission.Engine
	observer admission.Observer
	buffers  *buffers
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := h.answer(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	_, _ = w.Write(answer) // If the API server has gone, it has let the write through.
}

// answer lets the write through if anything fails before it is decided.
func (h *handler) answer(w http.ResponseWriter, r *http.Request) []byte {
	answer, decision := h.decide(w, r)
	if decision == nil || decision.Action != admission.Defer || !decision.Enforced || h.observer.Deferred == nil {
		return answer
	}
	if err := h.observer.Deferred(decision); err != nil {
		h.report(admission.Unsaved, err)
		return allow(decision.Request.UID)
	}
	return answer
}

// decide holds the review's memory. It returns no decision for a review that it could not judge.
func (h *handler) decide(w http.ResponseWriter, r *http.Request) (answer []byte, decision *admission.Decision) {
	body, failure, err := h.buffers.read(w, r)
	defer body.release()
	if err != nil {
		return h.failOpen(body.text, failure, err), nil
	}
	defer onPanic(func(err error) { answer, decision = h.failOpen(body.text, admission.Panicked, err), nil })

	started := time.Now()
	request, err := review.Parse(body.text)
	if err != nil {
		return h.failOpen(body.text, admission.Unreadable, err), nil
	}
	decision = h.engine.Decide(h.hook, request)
	answer = respond(decision)
	h.observe(decision, time.Since(started))
	return answer, decision
}

// failOpen answers a review that was not judged, even if the engine is what has failed.
func (h *handler) failOpen(body []byte, failure admission.Failure, err error) (answer []byte) {
	answer = allow(review.UID(body))
	h.report(failure, err)
	defer onPanic(func(error) {})
	h.engine.MayHaveMissedDeletes()
	return answer
}

// observe passes a decision on. The decision stands even if an observer panics.
func (h *handler) observe(decision *admission.Decision, took time.Duration) {
	defer onPanic(func(err error) { h.report(admission.Panicked, err) })
	if h.observer.Decided != nil {
		h.observer.Decided(decision, took)
	}
}

func (h *handler) report(failure admission.Failure, err error) {
	defer onPanic(func(error) {}) // There is nobody left to tell, and the API server must still get its answer.
	if h.observer.Failed != nil {
		h.observer.Failed(failure, err)
	}
}

// onPanic must be deferred. It turns a panic into an error for handle.
func onPanic(handle func(error)) {
	if cause := recover(); cause != nil {
		// Only the runtime's own words are certain to hold nothing from the object.
		fault, _ := cause.(runtime.Error)
		handle(fmt.Errorf("panic: %T %v\n%s", cause, fault, debug.Stack())) //nolint:errorlint // fault may be nil.
	}
}
