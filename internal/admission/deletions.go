package admission

import (
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/bundleguard/bundleguard/internal/fleet"
	"github.com/bundleguard/bundleguard/internal/printers"
	"github.com/bundleguard/bundleguard/internal/review"
)

// From Fleet v0.15, `fleet apply` first deletes the Bundles whose folders have left the repo, and then writes the rest.
// The first refusal ends the job. If the deleted workload had moved to another Bundle, it would stay uninstalled. So
// Fleet gets a size refusal only while the guard knows that no GitRepo's Bundle has been deleted lately.

// moveWindow is how long after a Bundle's deletion its workload may still arrive in another. It covers a slow job, and
// the poll and job of another GitRepo.
const moveWindow = 10 * time.Minute

// deletions remembers when a GitRepo's Bundle was last deleted, or may have been. Its zero value knows of no deletion.
type deletions struct {
	seen, missed atomic.Pointer[time.Time]
}

// MayHaveMissedDeletes tells the engine that a delete before now may not have reached it: the guard has only just
// started, or has let a review through unread.
func (e *Engine) MayHaveMissedDeletes() { e.deletions.missed.Store(new(e.Now())) }

// noteDeletion looks for deletes, and for the writes to an object that is being deleted.
func (e *Engine) noteDeletion(request *review.Request, now time.Time) {
	isGoing := request.Operation == admissionv1.Delete || fleet.IsBeingDeleted(request.Stored)
	if !isGoing || request.DryRun {
		return
	}
	kind := e.Config().Kinds.Get(request.Group, request.Kind)
	switch object := kind.Identify(request.Stored); {
	case object.AppliedFrom() != "":
		e.deletions.seen.Store(new(now))
	case kind.Declared:
		e.Ledger.NoteDeleted(object.Kind, object.Namespace+"/"+object.Name)
	}
}

// whyItMayHaveMoved says why the write may bring the workload of a deleted Bundle, or returns "" if it cannot.
func (w *write) whyItMayHaveMoved() string {
	// A moved Bundle deploys nothing until its BundleDeployments have been created too.
	deploysFromGit := w.Object.Bundle != "" || fleet.IsAppliedBy(w.Request.User, w.Request.Incoming)
	recent := func(at *time.Time) bool { return at != nil && w.Time.Sub(*at) < moveWindow }
	within := " in the last " + printers.Duration(moveWindow)
	switch {
	case w.Object.GitRepo == "" || !deploysFromGit:
		return ""
	case recent(w.engine.deletions.seen.Load()):
		return "a Bundle was deleted" + within
	case recent(w.engine.deletions.missed.Load()):
		return "the guard may have missed a Bundle's deletion" + within
	case w.engine.Replicas > 1:
		return "another replica may have seen a Bundle's deletion"
	}
	return ""
}
