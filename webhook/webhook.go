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

	"github.com/bundleguard/bundleguard/internal/admission/policy"
	"github.com/bundleguard/bundleguard/internal/admission/review"
)

// Hooks are the mutating and the validating handler. Both must be registered with the API server, since Mutate judges
// writes to the status subresource and Validate all others. Sending a write to both does no harm.
type Hooks struct {
	Mutate, Validate http.Handler
}

// Wire is how bundleguard's own server joins the hooks to its engine, metrics and audit. Other programs use New or
// NewWithOptions.
func Wire(engine *policy.Engine, observer policy.Observer) Hooks {
	buffers := newBuffers()
	return Hooks{
		Mutate:   &handler{policy.Mutate, engine, observer, buffers},
		Validate: &handler{policy.Validate, engine, observer, buffers},
	}
}

type handler struct {
	hook     policy.Hook
	engine   *policy.Engine
	observer policy.Observer
	buffers  *buffers
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := h.answer(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	_, _ = w.Write(answer) // If the API server has gone, it has let the write through.
}

func (h *handler) answer(w http.ResponseWriter, r *http.Request) (answer []byte) {
	body, failure, err := h.buffers.read(w, r)
	defer body.release()
	failOpen := func(failure policy.Failure, err error) []byte {
		if h.observer.Failed != nil {
			h.observer.Failed(failure, err)
		}
		return allow(review.UID(body.text))
	}
	if err != nil {
		return failOpen(failure, err)
	}
	defer func() {
		if cause := recover(); cause != nil {
			// Only the runtime's own words are certain to hold nothing from the object.
			fault, _ := cause.(runtime.Error)
			answer = failOpen(policy.Panicked, fmt.Errorf("panic: %T %v\n%s", cause, fault, debug.Stack())) //nolint:errorlint // fault may be nil.
		}
	}()

	started := time.Now()
	request, err := review.Parse(body.text)
	if err != nil {
		return failOpen(policy.Unreadable, err)
	}
	decision := h.engine.Decide(h.hook, request)
	answer = respond(decision)
	if h.observer.Decided != nil {
		h.observer.Decided(decision, time.Since(started))
	}
	return answer
}
