package wake

import (
	"fmt"
	"time"

	"github.com/bundleguard/bundleguard/internal/admission"
	"github.com/bundleguard/bundleguard/internal/kube"
)

// The checkpoint is a ConfigMap in which each process names its entries, so that their wakes outlive a crash.

// ConfigMapName is the checkpoint's, in the guard's namespace.
const ConfigMapName = kube.GuardName + "-behind"

// checkpointTimeout is how long a review waits for its object's name to be saved. It is below the hooks' timeout.
const checkpointTimeout = 2 * time.Second

// checkpointState is how this process's key in the checkpoint compares with its entries.
type checkpointState struct {
	// names has the entries of the latest write. A name's value is true once it is certain to be in etcd.
	names map[Ref]bool
	// lacksName means that an entry is not in names, and isAwaited that a review waits for such an entry.
	lacksName, isAwaited bool
	// hasSurplus means that an entry has been dropped since the latest write.
	hasSurplus bool
	// written is closed, and replaced, when a write has ended.
	written chan struct{}
	// problem is why the checkpoint is incomplete, or nil.
	problem error
}

// retention is how long an entry stays after its wake, and also how long the checkpoint may go on naming an entry that
// was dropped. The sum of both must stay well below a hold, after which another replica adopts a key. Otherwise two
// replicas would adopt each other's for ever.
func (w *Waker) retention() time.Duration { return w.Config().Budget.Hold() / 4 }

// requestCheckpoint has the name written, unless it is in the checkpoint or on its way there.
func (w *Waker) requestCheckpoint(ref Ref) {
	if _, sent := w.checkpoint.names[ref]; sent {
		return
	}
	w.checkpoint.lacksName = true
	select {
	case w.checkpointRequests <- struct{}{}:
	default:
	}
}

// AwaitCheckpoint waits until the object of a deferred write is named in etcd. Most names are there already, since the
// write that spends an object's budget has it saved.
func (w *Waker) AwaitCheckpoint(d *admission.Decision) error {
	if d.Request.DryRun {
		return nil
	}
	ref, timeout := refOf(d), time.After(checkpointTimeout)
	for {
		written, err := w.requestUrgentCheckpoint(ref)
		if written == nil {
			return err
		}
		select {
		case <-written:
		case <-timeout:
			return fmt.Errorf("%s was not named in the ConfigMap %s within %s", ref, ConfigMapName, checkpointTimeout)
		}
	}
}

// requestUrgentCheckpoint returns a channel that closes when the name may have been saved. It returns nil if the name
// is saved or need not be, and also with an error if it cannot be.
func (w *Waker) requestUrgentCheckpoint(ref Ref) (<-chan struct{}, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e := w.entries[ref]; e == nil || !e.isBehind() || w.checkpoint.names[ref] {
		return nil, nil
	}
	if w.checkpoint.problem != nil {
		return nil, w.checkpoint.problem
	}
	w.requestCheckpoint(ref)
	w.checkpoint.isAwaited = w.checkpoint.lacksName
	return w.checkpoint.written, nil
}
