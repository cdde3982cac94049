package webhook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/bundleguard/bundleguard/internal/admission"
)

const (
	// maxBody is well above the largest real review: a request of 3 MiB, a stored object of 1.5 MiB and the envelope.
	maxBody = 8 << 20
	// maxInFlight bounds all bodies in memory together. It holds four reviews of the largest object that etcd stores,
	// which keeps more cores busy than a guard is given.
	maxInFlight = 12 << 20

	// maxIndexed bounds the indexes that comparing builds. At the worst each two bytes of text are an entry, which
	// takes 48 bytes, and 128 with the slice's growth and a list's table of keys. Counting the entries would take a
	// pass of its own.
	maxIndexed   = 24 << 20
	indexPerByte = 64
	// maxWait is how long a review may wait for memory, and maxRead how long its body may take to arrive. Together they
	// stay below any sensible timeout of the hook.
	maxWait = 500 * time.Millisecond
	maxRead = 2 * time.Second

	// headLength is as much as is kept of a review that is not judged, for the UID at its start.
	headLength = 1 << 10
)

var (
	errTooLarge   = fmt.Errorf("the review is larger than %d bytes", maxBody)
	errOverloaded = fmt.Errorf("no memory for the review within %s", maxWait)
)

// bufferSizes waste at most a third of a large buffer.
var bufferSizes = [...]int{
	16 << 10,
	64 << 10,
	256 << 10,
	512 << 10,
	1 << 20,
	3 << 19,
	2 << 20,
	3 << 20,
	4 << 20,
	6 << 20,
	maxBody + 1,
}

// buffers lends memory for request bodies, up to maxInFlight, and room for their indexes, up to maxIndexed.
type buffers struct {
	// There are two, since reviews that held all of one and waited for more of it would wait for each other.
	room, indexRoom *semaphore.Weighted
	pools           [len(bufferSizes)]sync.Pool
}

func newBuffers() *buffers {
	return &buffers{room: semaphore.NewWeighted(maxInFlight), indexRoom: semaphore.NewWeighted(maxIndexed)}
}

// body is a request's text, or on failure the start of it.
type body struct {
	text    []byte
	release func()
}

func (b *buffers) read(w http.ResponseWriter, r *http.Request) (body, admission.Failure, error) {
	// This fails only for a ResponseWriter with no connection under it, which cannot be slow.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(maxWait + maxRead))
	length := int(r.ContentLength)
	if r.ContentLength > maxBody {
		w.Header().Set("Connection", "close")
		return readHead(r.Body), admission.TooLarge, errTooLarge
	}
	if length < 0 {
		length = maxBody + 1
	}

	waitLeft := maxWait
	read, ok := b.borrow(length, &waitLeft)
	if !ok {
		head := readHead(r.Body)
		// Left unread, the rest would cost the API server its connection, and a new handshake adds to the overload.
		_, _ = io.CopyN(io.Discard, r.Body, maxBody)
		return head, admission.Overloaded, errOverloaded
	}
	// A body that ends early is left for the parser to find out.
	n, err := io.ReadFull(r.Body, read.text)
	read.text = read.text[:n]
	switch {
	case n > maxBody:
		w.Header().Set("Connection", "close")
		return read, admission.TooLarge, errTooLarge
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		w.Header().Set("Connection", "close")
		return read, admission.Unreadable, fmt.Errorf("cannot read the review: %w", err)
	}

	// A review that needs more than all the room is judged alone.
	indexes := min(maxIndexed, int64(n)*indexPerByte)
	if !acquire(b.indexRoom, indexes, &waitLeft) {
		return read, admission.Overloaded, errOverloaded
	}
	return body{text: read.text, release: func() {
		b.indexRoom.Release(indexes)
		read.release()
	}}, "", nil
}

func (b *buffers) borrow(length int, waitLeft *time.Duration) (_ body, ok bool) {
	class, _ := slices.BinarySearch(bufferSizes[:], length)
	size := bufferSizes[class]
	if !acquire(b.room, int64(size), waitLeft) {
		return body{}, false
	}
	pooled, ok := b.pools[class].Get().(*[]byte)
	if !ok {
		pooled = new(make([]byte, size))
	}
	return body{text: (*pooled)[:length], release: func() {
		b.pools[class].Put(pooled)
		b.room.Release(int64(size))
	}}, true
}

// acquire takes the time that it waits off waitLeft.
func acquire(room *semaphore.Weighted, size int64, waitLeft *time.Duration) bool {
	if room.TryAcquire(size) {
		return true
	}
	// Not the request's context, which some servers end as soon as they start to drain.
	deadline := time.Now().Add(*waitLeft)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	err := room.Acquire(ctx, size)
	*waitLeft = time.Until(deadline)
	return err == nil
}

func readHead(from io.Reader) body {
	head := make([]byte, headLength)
	n, _ := io.ReadFull(from, head) // Whatever arrived is searched for the UID.
	return body{text: head[:n], release: func() {}}
}
