package leaseq_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/leaseq/leaseq"
)

func parseReceipt(t *testing.T, text string) (r leaseq.Receipt) {
	t.Helper()
	check(t, r.UnmarshalText([]byte(text)))
	return r
}

func wantRefused(t *testing.T, q *queue, r leaseq.Receipt, want error) {
	t.Helper()
	before := q.Stats()
	for _, err := range []error{
		q.Delete(ctx, r), q.DeleteBatch(ctx, []leaseq.Receipt{r}), errOf(q.ChangeVisibility(ctx, r, time.Hour)),
		q.Release(ctx, r), q.DeadLetter(ctx, r, ""),
	} {
		wantErr(t, err, want, r.String())
	}
	equal(t, q.Stats(), before)
}

func TestAFormerHolderCannotTouchTheNextLease(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		send(q, "a")
		former := receive(q)
		time.Sleep(30 * time.Second)
		wantRefused(t, q, former.Receipt, leaseq.ErrStaleReceipt) // though nobody has received it since
		current := receive(q)
		wantRefused(t, q, former.Receipt, leaseq.ErrStaleReceipt)
		for m := range q.Messages(leaseq.Inactive) {
			sameTime(t, m.VisibleTime, current.NextVisibleTime)
		}
		check(t, q.Delete(ctx, current.Receipt))
		wantRefused(t, q, current.Receipt, leaseq.ErrStaleReceipt)
	})
}

func TestInventedAndForeignReceiptsAreRefused(t *testing.T) {
	inBubble(t, leaseq.Config{}, func(t *testing.T, q *queue) {
		other := newQueue(t, leaseq.Config{})
		id, otherID := send(q, "a").ID, send(other, "a").ID
		equal(t, id == otherID, false)
		receive(q)
		wantRefused(t, q, receive(other).Receipt, leaseq.ErrStaleReceipt)
		wantRefused(t, q, parseReceipt(t, id.String()), leaseq.ErrStaleReceipt)
		wantRefused(t, q, parseReceipt(t, strings.Repeat("F", 32)), leaseq.ErrStaleReceipt)
		wantRefused(t, q, parseReceipt(t, strings.Repeat("0", 31)+"1"), leaseq.ErrInvalidReceipt)
		wantRefused(t, q, parseReceipt(t, "8-aGVsbG8+d29ybGQ/=="), leaseq.ErrInvalidReceipt)
		wantRefused(t, q, leaseq.Receipt{}, leaseq.ErrInvalidReceipt)
	})
}

func TestIDsAndReceiptsSurviveTheirTextForms(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	for _, sent := range []leaseq.Sent{{}, send(q, "now"), send(q, "later", leaseq.WithDelay(time.Hour))} {
		var back leaseq.Sent
		check(t, json.Unmarshal(must(json.Marshal(sent)), &back))
		equal(t, back, sent)
		equal(t, url.QueryEscape(sent.ID.String()+sent.Receipt.String()), sent.ID.String()+sent.Receipt.String())
	}
	check(t, q.Delete(ctx, parseReceipt(t, " "+receive(q).Receipt.String()+"\r\n")))
}

func FuzzTextFormsAreKeptExactlyOrRefused(f *testing.F) {
	for _, seed := range []string{"", text(120), text(1025), "a b", "a\x00", "é", strings.Repeat("0", 32), strings.Repeat("ab", 16), strings.Repeat("AB", 16)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var id leaseq.ID
		var r leaseq.Receipt
		if err := r.UnmarshalText([]byte(text)); err != nil {
			wantErr(t, err, leaseq.ErrInvalidReceipt)
			wantErr(t, id.UnmarshalText([]byte(text)), leaseq.ErrInvalidArgument)
			return
		}
		check(t, id.UnmarshalText([]byte(text)))
		equal(t, r.String(), strings.TrimSpace(text))
		equal(t, id.String(), r.String())
		equal(t, id.IsZero(), r.String() == "")
	})
}

func TestParseIDAndParseReceiptReadTheTextForms(t *testing.T) {
	q := newQueue(t, leaseq.Config{})
	send(q, "a")
	d := receive(q)
	equal(t, must(leaseq.ParseID(d.ID.String()+"\n")), d.ID)
	equal(t, must(leaseq.ParseReceipt(d.Receipt.String())), d.Receipt)
	wantErr(t, errOf(leaseq.ParseID("two words")), leaseq.ErrInvalidArgument, "two words")
	wantErr(t, errOf(leaseq.ParseReceipt("two words")), leaseq.ErrInvalidReceipt, "two words")
}
