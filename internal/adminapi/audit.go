package adminapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/bundleguard/bundleguard/internal/audit"
)

// auditLine is one line of the answer, which is streamed. The last has End, so a cut-off answer is known as such.
type auditLine struct {
	Record *audit.Record `json:"record,omitempty"`
	End    *AuditEnd     `json:"end,omitempty"`
}

// AuditEnd says what an answer covered.
type AuditEnd struct {
	Cursor Cursor    `json:"cursor"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	// FromFile means that the audit file was read too, and with it the records from before a restart.
	FromFile bool `json:"fromFile"`
	// Gone means that there were records before Since, which this replica no longer has.
	Gone bool `json:"gone"`
	// Damaged counts the file's lines that could not be read, and FileProblem says why the rest could not.
	Damaged     int    `json:"damaged,omitempty"`
	FileProblem string `json:"fileProblem,omitempty"`
	// Kept is set if the kept records were sent too. They may be older than Since, and other replicas send the same
	// ones.
	Kept *audit.StoreState `json:"kept,omitempty"`
}

func (s *Sources) serveAudit(w http.ResponseWriter, r *http.Request) {
	query, err := decodeAuditQuery(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/jsonl")
	encoder := json.NewEncoder(w)
	end := s.readAudit(r.Context(), query, func(record audit.Record) error {
		if !query.Filter.Matches(&record) {
			return r.Context().Err()
		}
		return encoder.Encode(auditLine{Record: &record})
	})
	_ = encoder.Encode(auditLine{End: &end}) // The reader has gone.
}

// readAudit sends the file's records and then those in memory, which the file may not have yet.
func (s *Sources) readAudit(ctx context.Context, query AuditQuery, send func(audit.Record) error) AuditEnd {
	started := s.Tracker.Summary().Since
	end := AuditEnd{Since: started, Until: time.Now().UTC(), Cursor: Cursor{Started: started}}
	var from uint64
	if query.After != nil && query.After.Started.Equal(started) {
		from = query.After.Next
	}
	var pending []audit.Record
	if query.Pending {
		pending = s.Audit.Pending() // Read first: a sum that is written meanwhile is then seen twice, not missed.
	}
	recent, forgotten, next := s.Audit.Since(from)
	end.Cursor.Next = next
	end.Gone = forgotten > 0
	if end.Gone {
		end.Since = recent[0].Time
	}

	inMemory := make(map[audit.Identity]bool, len(recent))
	for i := range recent {
		inMemory[recent[i].Identity()] = true
	}
	var kept []audit.Record
	if query.Kept {
		end.Kept = &audit.StoreState{}
		kept, *end.Kept = s.Kept.Read(ctx)
	}
	for _, record := range slices.Concat(pending, kept) {
		if !inMemory[record.Identity()] {
			inMemory[record.Identity()], recent = true, append(recent, record)
		}
	}
	if query.After == nil && s.AuditFile != "" {
		s.readAuditFile(&end, func(record audit.Record) error {
			if inMemory[record.Identity()] || record.Time.After(end.Until) {
				return nil
			}
			return send(record)
		})
	}
	for _, record := range recent {
		if send(record) != nil {
			break
		}
	}
	return end
}

func (s *Sources) readAuditFile(end *AuditEnd, send func(audit.Record) error) {
	oldest := end.Until
	files, err := audit.ReadFiles(s.AuditFile, func(record audit.Record) error {
		if record.Start().Before(oldest) {
			oldest = record.Start()
		}
		return send(record)
	})
	if err != nil {
		end.FileProblem = err.Error()
	}
	if err != nil || !files.Readable {
		return
	}
	end.FromFile, end.Damaged, end.Gone, end.Since = true, files.Damaged, files.Rotated, oldest
	if !files.Rotated && end.Cursor.Started.Before(oldest) {
		end.Since = end.Cursor.Started
	}
}
