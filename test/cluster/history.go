package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// Stored is what etcd stored of one resource.
type Stored struct {
	// Bytes counts keys and values, as EtcdCounters.PutBytes does.
	Bytes, Writes int64
}

// CallEtcd makes one of etcdctl's calls, such as kv/compaction, through etcd's JSON gateway. It gives each message of
// the answer to more, until that returns false or the answer ends.
func CallEtcd[Message any](ctx context.Context, c *Cluster, call, body string, more func(Message) bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.EtcdURL()+"/v3/"+call, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("etcd's %s: %s: %s", call, response.Status, text)
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var message Message
		if err := decoder.Decode(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !more(message) {
			return err
		}
	}
}

// Compact drops etcd's history up to now.
func (c *Cluster) Compact(ctx context.Context) error {
	now, err := c.Etcd(ctx)
	if err != nil {
		return err
	}
	return CallEtcd(ctx, c, "kv/compaction", fmt.Sprintf(`{"revision":%d,"physical":true}`, now.Revision),
		func(struct{}) bool { return true })
}

// SaveSnapshot saves a snapshot of etcd, as etcdctl would, and returns the file's name.
func (c *Cluster) SaveSnapshot(ctx context.Context) (string, error) {
	file, err := os.CreateTemp(c.Dir, "snapshot-")
	if err != nil {
		return "", err
	}
	var unwritten error
	err = CallEtcd(ctx, c, "maintenance/snapshot", "{}", func(piece struct{ Result struct{ Blob []byte } }) bool {
		_, unwritten = file.Write(piece.Result.Blob)
		return unwritten == nil
	})
	return file.Name(), errors.Join(err, unwritten, file.Close())
}

// EtcdHistory sums up EtcdPuts by resource.
func (c *Cluster) EtcdHistory(ctx context.Context, from, to EtcdCounters) (map[string]Stored, error) {
	history := map[string]Stored{}
	err := c.EtcdPuts(ctx, from, to, func(p Put) {
		sum := history[p.Resource()]
		history[p.Resource()] = Stored{sum.Bytes + p.Bytes(), sum.Writes + 1}
	})
	return history, err
}

// A Put is one copy of an object that etcd stored.
type Put struct {
	// Key reads /registry/[GROUP/]RESOURCE/[NAMESPACE/]NAME.
	Key   string
	Value []byte
}

// Bytes counts the key and the value.
func (p Put) Bytes() int64 { return int64(len(p.Key) + len(p.Value)) }

// Resource returns the plural of the object's kind.
func (p Put) Resource() string {
	parts := strings.Split(strings.TrimPrefix(p.Key, "/registry/"), "/")
	if strings.Contains(parts[0], ".") && len(parts) > 1 {
		return parts[1]
	}
	return parts[0]
}

// EtcdPuts reads back what was put between two readings of the counters, in order. It fails if that has been compacted,
// which the API server does every five minutes unless it has --etcd-compaction-interval=0.
func (c *Cluster) EtcdPuts(ctx context.Context, from, to EtcdCounters, each func(Put)) error {
	reached := from.Revision
	if reached == to.Revision {
		return nil
	}
	// The watch covers all keys, from "\0" on.
	body := fmt.Sprintf(`{"create_request":{"key":"AA==","range_end":"AA==","start_revision":%d}}`, from.Revision+1)
	err := CallEtcd(ctx, c, "watch", body, func(answer watchAnswer) bool {
		for _, event := range answer.Result.Events {
			reached = event.KV.Revision
			if event.Type != "DELETE" && reached <= to.Revision {
				each(Put{string(event.KV.Key), event.KV.Value})
			}
		}
		return reached < to.Revision && !answer.Result.Canceled
	})
	if err == nil && reached < to.Revision {
		err = fmt.Errorf("etcd's history from revision %d is compacted", from.Revision)
	}
	return err
}

type watchAnswer struct {
	Result struct {
		Canceled bool
		Events   []struct {
			Type string
			KV   struct {
				Key, Value []byte
				Revision   int64 `json:"mod_revision,string"`
			}
		}
	}
}
