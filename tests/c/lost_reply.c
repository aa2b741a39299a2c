// Publishes its second argument on the URL in its first, and prints what the error says.

#include <ackline.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    ackline_client *client;
    ackline_error *error;
    if (argc != 3 || ackline_connect(argv[1], NULL, &client)) return 1;
    error = ackline_publish(client, "t", argv[2], strlen(argv[2]), NULL);
    printf("retryable=%d maybe_applied=%d\n", ackline_error_retryable(error),
           ackline_error_maybe_applied(error));
    ackline_error_free(error);
    ackline_client_free(client);
    return 0;
}
