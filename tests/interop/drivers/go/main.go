// Command driver serves the driver contract (see README.md) with franz-go.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

const timeout = 20 * time.Second

// request holds the arguments of every verb. Each verb reads only its own.
type request struct {
	Verb       string
	Access     access
	Topic      string
	Partition  int32
	Partitions int32
	Offset     int64
	Count      int
	Timestamp  int64
	Codec      string
	Acks       int
	Idempotent bool
	Records    []record

	Transaction string
	Group       string
	Instance    *string
	Cooperative bool
	Commits     bool
	SessionMs   int `json:"session_ms"`
}

func main() {
	verbs := &verbs{access{Broker: os.Args[1]}}
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var req request
		if err := input.Decode(&req); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}

		result, err := dispatch(verbs, req)
		reply := map[string]any{"result": result}
		if err != nil {
			reply = map[string]any{"error": err.Error()}
		}
		if err := output.Encode(reply); err != nil {
			log.Fatal(err)
		}
	}
}

func dispatch(v *verbs, req request) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	switch req.Verb {
	case "log_in":
		v.access = req.Access
		return nil, nil
	case "produce":
		return nil, v.produce(ctx, req)
	case "transact":
		return nil, v.transact(ctx, req)
	case "consume":
		return v.consume(ctx, req)
	case "consume_in_group":
		return v.consumeInGroup(ctx, req)
	case "join":
		return nil, v.join(req)
	case "offset_for_time":
		return v.offsetForTime(ctx, req)
	case "create_topic":
		return nil, v.createTopic(ctx, req)
	case "delete_topic":
		return nil, v.deleteTopic(ctx, req)
	case "list_topics":
		return v.listTopics(ctx)
	case "count_partitions":
		return v.countPartitions(ctx, req)
	default:
		return nil, fmt.Errorf("unknown verb %q", req.Verb)
	}
}
