package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/spell/gen/skillway/v1"
)

// timePerLetter stands for real work, such as a model's.
const timePerLetter = 50 * time.Millisecond

var alphabet = strings.Fields(`Alfa Bravo Charlie Delta Echo Foxtrot Golf Hotel India Juliett Kilo
	Lima Mike November Oscar Papa Quebec Romeo Sierra Tango Uniform Victor Whiskey Xray Yankee Zulu`)

var contract = &pb.Contract{
	Name:        "spell",
	Version:     "2.0.0",
	Description: "Spell a word in the radio alphabet.",
	Effects:     pb.Effects_EFFECTS_READ_ONLY,
	InputSchemaJson: `{
		"type": "object",
		"properties": {"word": {"type": "string"}},
		"required": ["word"],
		"additionalProperties": false
	}`,
	OutputSchemaJson: `{
		"type": "object",
		"properties": {"spelling": {"type": "string"}},
		"required": ["spelling"]
	}`,
}

type speller struct {
	pb.UnimplementedServiceServer
}

func (speller) Describe(context.Context, *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	return &pb.DescribeResponse{Contract: contract, ServesStream: true}, nil
}

func (speller) Invoke(ctx context.Context, request *pb.ServiceRequest) (*pb.ServiceResponse, error) {
	return spell(ctx, request, func(*pb.Event) error { return nil })
}

func (speller) InvokeStream(request *pb.ServiceRequest, stream pb.Service_InvokeStreamServer) error {
	response, err := spell(stream.Context(), request, func(event *pb.Event) error {
		return stream.Send(&pb.ServiceStreamResponse{Item: &pb.ServiceStreamResponse_Event{Event: event}})
	})
	if err != nil {
		return err
	}
	return stream.Send(&pb.ServiceStreamResponse{Item: &pb.ServiceStreamResponse_Response{Response: response}})
}

func spell(ctx context.Context, request *pb.ServiceRequest, emit func(*pb.Event) error) (*pb.ServiceResponse, error) {
	var input struct {
		Word string `json:"word"`
	}
	if err := json.Unmarshal([]byte(request.InputJson), &input); err != nil {
		return nil, failure(codes.InvalidArgument, "INVALID_INPUT", `The input must be like {"word": "hi"}.`)
	}

	var names []string
	for _, letter := range strings.ToLower(input.Word) {
		if letter < 'a' || letter > 'z' {
			message := fmt.Sprintf("'%c' has no name. Use only the letters a to z.", letter)
			return nil, failure(codes.FailedPrecondition, "UNKNOWN_LETTER", message)
		}
		select {
		case <-time.After(timePerLetter):
		case <-ctx.Done(): // The deadline has passed, or the caller has gone.
			return nil, status.FromContextError(ctx.Err()).Err()
		}
		name := alphabet[letter-'a']
		data, err := json.Marshal(name)
		if err != nil {
			return nil, err
		}
		if err := emit(&pb.Event{Kind: "letter", DataJson: string(data)}); err != nil {
			return nil, err
		}
		names = append(names, name)
	}

	output, err := json.Marshal(map[string]string{"spelling": strings.Join(names, " ")})
	if err != nil {
		return nil, err
	}
	return &pb.ServiceResponse{OutputJson: string(output)}, nil
}

// failure's code tells the router whose fault it is, and its reason reaches the caller.
func failure(code codes.Code, reason, message string) error {
	detailed, err := status.New(code, message).WithDetails(&errdetails.ErrorInfo{Reason: reason, Domain: contract.Name})
	if err != nil {
		return err
	}
	return detailed.Err()
}
