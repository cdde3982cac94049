package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// Stored is what etcd stored of one resource.
type Stored struct {
	// Bytes counts keys and values, as EtcdCounters.PutBytes does.
	Bytes, Writes int64
}

// EtcdHistory reads back what was put between two readings of the counters, by resource. It fails if that has been
// compacted, which the API server does every five minutes unless it has --etcd-compaction-interval=0.
func (c *Cluster) EtcdHistory(ctx context.Context, from, to EtcdCounters) (map[string]Stored, error) {
	// The watch covers all keys, from "\0" on.
	body := fmt.Sprintf(`{"create_request":{"key":"AA==","range_end":"AA==","start_revision":%d}}`, from.Revision+1)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.EtcdURL()+"/v3/watch", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	history := map[string]Stored{}
	for decoder, reached := json.NewDecoder(response.Body), from.Revision; reached < to.Revision; {
		var answer struct {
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
		if err := decoder.Decode(&answer); err != nil {
			return nil, err
		} else if answer.Result.Canceled {
			return nil, fmt.Errorf("etcd's history from revision %d is compacted", from.Revision)
		}
		for _, event := range answer.Result.Events {
			if reached = event.KV.Revision; event.Type == "DELETE" || reached > to.Revision {
				continue
			}
			// Keys read /registry/[GROUP/]RESOURCE/...
			parts := strings.Split(strings.TrimPrefix(string(event.KV.Key), "/registry/"), "/")
			if strings.Contains(parts[0], ".") && len(parts) > 1 {
				parts = parts[1:]
			}
			sum := history[parts[0]]
			history[parts[0]] = Stored{sum.Bytes + int64(len(event.KV.Key)+len(event.KV.Value)), sum.Writes + 1}
		}
	}
	return history, nil
}
